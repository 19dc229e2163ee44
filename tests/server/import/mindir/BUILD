# tests/workloads/mindir holds real exports to MindSpore's outputs. These are about all else.

load("//tests/support:defs.bzl", "pytest_test")

pytest_test(
    name = "mindir_test",
    srcs = glob(["*.py"]),
    data = ["//tests/workloads"],
)
