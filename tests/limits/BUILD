load("//tests/harness:defs.bzl", "pytest_test")

pytest_test(
    name = "limits_test",
    srcs = glob(["*.py"]),
    data = ["//docs:limits.md"],
)
