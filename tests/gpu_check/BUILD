load("//tests/support:defs.bzl", "pytest_test")
load("//tools:cuda.bzl", "if_cuda")

pytest_test(
    name = "logic_test",
    size = "small",
    srcs = [
        "conftest.py",
        "test_logic.py",
    ],
    data = ["//deploy/gpu-check:scripts"],
    programs = [],
)

pytest_test(
    name = "served_test",
    srcs = [
        "conftest.py",
        "test_served.py",
    ],
    data = [
        "//deploy/gpu-check:scripts",
        "//tests/workloads",
    ] + if_cuda(["//kernels/cuda:libopserve_cuda_on_host.so"]),
)
