load("//tests/kernels/cuda:defs.bzl", "portable_kernel_test")

package(default_testonly = True)

cc_library(
    name = "conv_case",
    srcs = ["conv_case.cc"],
    hdrs = ["conv_case.h"],
    visibility = ["//tests/kernels/cuda:__subpackages__"],
    deps = [
        "//tests/kernels/cuda:tolerance",
        "//tests/support:graph_testing",
    ],
)

portable_kernel_test(
    name = "conv_test",
    srcs = [
        "backward_test.cc",
        "conv_test.cc",
        "deform_test.cc",
        "planning_test.cc",
    ],
    deps = [
        ":conv_case",
        "//tests/kernels/cpu:backward_cases",
        "//tests/support:status_testing",
    ],
)
