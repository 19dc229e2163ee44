# The real programs with the CUDA back end.

load("@conda//:defs.bzl", "PREFIX")
load("//tests/kernels/cuda:defs.bzl", "cuda_kernel_test")
load("//tests/support:defs.bzl", "pytest_test")

package(default_testonly = True)

cc_library(
    name = "harness_server",
    hdrs = ["harness_server.h"],
    data = [
        "//kernels/cuda:libopserve_cuda_on_host.so",
        "//server/main:opserved",
    ],
    visibility = ["//:tests"],
    deps = ["//tests/e2e:server_process"],
)

cuda_kernel_test(
    name = "workloads_test",
    srcs = ["workloads_test.cc"],
    data = ["//tests/workloads"],
    deps = [
        ":harness_server",
        "//client/workload:discovery",
        "//client/workload:runner",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "server_test",
    srcs = [
        "health_watch.cc",
        "health_watch.h",
        "server_test.cc",
    ],
    deps = [
        ":harness_server",
        "//tests/client/lib:testing",
        "@conda//:grpc",
    ],
)

cc_test(
    name = "unavailable_test",
    srcs = ["unavailable_test.cc"],
    data = ["//kernels/cuda:libopserve_cuda.so"],
    deps = [
        ":harness_server",
        "//tests/client/lib:testing",
    ],
)

[pytest_test(
    name = name + "_test",
    size = "large",
    srcs = [
        "conftest.py",
        "networks.py",
        "test_%s.py" % name,
    ],
    data = ["//kernels/cuda:libopserve_cuda_on_host.so"],
    env = {"READELF": PREFIX + "/bin/x86_64-conda-linux-gnu-readelf"},
) for name in [
    "counts",
    "pipelines",
    "self_check",
    "transformers",
    "weights",
]]

sh_test(
    name = "linkage_test",
    size = "small",
    srcs = ["linkage_test.sh"],
    args = [PREFIX + "/bin/x86_64-conda-linux-gnu-"],
    data = [
        "//:programs",
        "//kernels/cuda:libopserve_cuda.so",
        "//kernels/cuda:libopserve_cuda_on_host.so",
    ],
)
