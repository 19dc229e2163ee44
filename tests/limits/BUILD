load("//tests/harness:defs.bzl", "pytest_test")

cc_test(
    name = "engine_test",
    size = "small",
    srcs = ["engine_test.cc"],
    deps = [
        "//kernels/cpu:backend",
        "//kernels/reference",
        "//kernels/runtime:plan_cache",
        "//tests/runtime:engine_testing",
    ],
)

pytest_test(
    name = "limits_test",
    srcs = glob(["*.py"]),
    data = ["//docs:limits.md"],
)
