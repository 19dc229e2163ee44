load("//tests/support:defs.bzl", "pytest_test")

cc_test(
    name = "engine_test",
    size = "small",
    srcs = ["engine_test.cc"],
    deps = [
        "//kernels/cpu:backend",
        "//kernels/engine:plan_cache",
        "//kernels/reference",
        "//tests/kernels/engine:engine_testing",
    ],
)

pytest_test(
    name = "limits_test",
    srcs = glob(["*.py"]),
    data = ["//docs:limits.md"],
)
