load("//tests/kernels/cuda:defs.bzl", "portable_kernel_test")

package(default_testonly = True)

cc_library(
    name = "matmul_case",
    hdrs = ["matmul_case.h"],
    deps = [
        "//tests/kernels/cuda:tolerance",
        "//tests/support:graph_testing",
    ],
)

portable_kernel_test(
    name = "matmul_test",
    srcs = ["matmul_test.cc"],
    deps = [
        ":matmul_case",
        "//tests/kernels/cuda/conv:conv_case",
    ],
)

cc_test(
    name = "refusal_test",
    size = "small",
    srcs = ["refusal_test.cc"],
    deps = [
        ":matmul_case",
        "//tests/kernels/cuda:backend_fixture",
        "//tests/kernels/cuda/harness:steering",
    ],
)
