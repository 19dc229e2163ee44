load(":defs.bzl", "cuda_kernel_test", "portable_kernel_test")

package(
    default_testonly = True,
    default_visibility = ["//tests/kernels/cuda:__subpackages__"],
)

cc_library(
    name = "fixture_interface",
    hdrs = ["backend_fixture.h"],
    deps = [
        "//kernels/cuda:backend_common",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "tolerance",
    hdrs = ["tolerance.h"],
    deps = ["//tests/support:graph_testing"],
)

cc_library(
    name = "backend_fixture",
    srcs = ["backend_fixture.cc"],
    deps = [
        ":fixture_interface",
        "//kernels/cuda:backend_on_host",
    ],
    alwayslink = True,
)

# The portable tests on the real runtime and libraries. The GPU bundle runs it.
cc_binary(
    name = "kernel_tests",
    srcs = ["gpu_fixture.cc"],
    visibility = ["//deploy/gpu-check:__pkg__"],
    deps = [
        ":fixture_interface",
        ":kernels_test_cases",
        "//kernels/cuda:backend",
        "//tests/kernels/cuda/conv:conv_test_cases",
        "//tests/kernels/cuda/matmul:matmul_test_cases",
    ],
)

cc_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    deps = [
        ":backend_fixture",
        "//tests/kernels/cuda/harness:steering",
    ],
)

portable_kernel_test(
    name = "kernels_test",
    srcs = [
        "attention_cases.cc",
        "attention_cases.h",
        "attention_test.cc",
        "copy_test.cc",
        "generated_test.cc",
        "map_test.cc",
        "ordered_test.cc",
        "pool_test.cc",
        "recurrent_test.cc",
        "reduce_test.cc",
        "rows_test.cc",
    ],
    deps = [
        "//kernels/ir:attention",
        "//kernels/ops/lib",
        "//tests/kernels/cpu:random_cases",
        "//tests/kernels/cpu:recurrent_cases",
        "//tests/kernels/cpu:row_cases",
        "//tests/kernels/cpu:shared_cases",
        "//tests/support:status_testing",
    ],
)

cuda_kernel_test(
    name = "replay_test",
    srcs = ["replay_test.cc"],
    deps = [
        ":backend_fixture",
        "//kernels/runtime:execution_slot",
        "//tests/kernels/cpu:random_cases",
        "//tests/kernels/cuda/harness:steering",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "libraries_test",
    srcs = ["libraries_test.cc"],
    deps = [
        ":backend_fixture",
        "//tests/kernels/cuda/conv:conv_case",
        "//tests/kernels/cuda/harness:steering",
        "//tests/support:status_testing",
    ],
)
