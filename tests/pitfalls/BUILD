load("//tests/support:defs.bzl", "pytest_test")
load("//tools:cuda.bzl", "if_cuda")

pytest_test(
    name = "backends_test",
    srcs = ["test_backends.py"],
    data = [
        "//deploy/gpu-check:scripts",
        "//tests/workloads",
    ] + if_cuda(["//kernels/cuda:libopserve_cuda_on_host.so"]),
)

pytest_test(
    name = "kills_test",
    size = "large",
    srcs = ["test_kills.py"],
)

pytest_test(
    name = "log_test",
    srcs = ["test_log.py"],
)

pytest_test(
    name = "sizes_test",
    size = "large",
    srcs = ["test_sizes.py"],
)

pytest_test(
    name = "stopping_test",
    srcs = ["test_stopping.py"],
)

pytest_test(
    name = "threads_test",
    srcs = ["test_threads.py"],
)

# The table names files of many packages, so this reads the source tree, and is never cached.
pytest_test(
    name = "index_test",
    srcs = ["test_index.py"],
    data = ["README.md"],
    programs = [],
    tags = [
        "external",
        "no-sandbox",
    ],
)
