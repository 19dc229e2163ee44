package(default_visibility = ["//server:above_native_sessions"])

cc_library(
    name = "account",
    srcs = ["account.cc"],
    hdrs = ["account.h"],
    deps = [
        "//kernels/core:shape",
        "//server/quota",
    ],
)

cc_library(
    name = "session",
    srcs = ["session.cc"],
    hdrs = ["session.h"],
    deps = [
        ":account",
        "//kernels/compiler:network",
        "//kernels/compiler:run_options",
    ],
)

cc_library(
    name = "session_table",
    srcs = ["session_table.cc"],
    hdrs = ["session_table.h"],
    deps = [":session"],
)

cc_test(
    name = "session_table_test",
    size = "small",
    srcs = ["session_table_test.cc"],
    deps = [
        ":session_table",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "account_test",
    size = "small",
    srcs = ["account_test.cc"],
    deps = [
        ":account",
        "//tests/support:status_testing",
    ],
)
