package(default_visibility = [
    "//:tests",
    "//server:__subpackages__",
])

cc_library(
    name = "transport_limits",
    hdrs = ["transport_limits.h"],
)

cc_library(
    name = "allowance",
    srcs = ["allowance.cc"],
    hdrs = ["allowance.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "policy",
    srcs = [
        "authenticator.cc",
        "secret_file.cc",
        "secret_file.h",
        "tls.cc",
    ],
    hdrs = [
        "authenticator.h",
        "policy.h",
        "tls.h",
    ],
    linkopts = [
        "-lssl",
        "-lcrypto",
    ],
    deps = [
        ":allowance",
        ":transport_limits",
        "//kernels/core:status",
        "//server/serving:text_file",
    ],
)

cc_library(
    name = "connections",
    srcs = ["connections.cc"],
    hdrs = ["connections.h"],
    deps = [
        ":allowance",
        ":transport_limits",
    ],
)

cc_library(
    name = "port",
    srcs = ["port.cc"],
    hdrs = ["port.h"],
    deps = ["//kernels/core:status"],
)

cc_test(
    name = "allowance_test",
    size = "small",
    srcs = ["allowance_test.cc"],
    deps = [
        ":allowance",
        "//tests/support:status_testing",
    ],
)
