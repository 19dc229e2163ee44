package(default_visibility = ["//server:above_quota"])

cc_library(
    name = "quota",
    srcs = ["quota.cc"],
    hdrs = ["quota.h"],
    deps = ["//kernels/core:device"],
)

cc_test(
    name = "quota_test",
    size = "small",
    srcs = ["quota_test.cc"],
    deps = [
        ":quota",
        "//tests/support:status_testing",
    ],
)
