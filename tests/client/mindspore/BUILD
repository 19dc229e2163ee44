load("//tests/support:defs.bzl", "pytest_test")

pytest_test(
    name = "mindspore_test",
    srcs = glob(["*.py"]),
    data = glob(
        ["*.json"],
        allow_empty = True,
    ) + ["//tests/workloads"],
)
