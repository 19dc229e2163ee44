package(default_visibility = ["//server:above_access"])

cc_library(
    name = "transport_limits",
    hdrs = ["transport_limits.h"],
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
        ":transport_limits",
        "//kernels/core:status",
        "//server/files:text_file",
        "//server/quota",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "connections",
    srcs = ["connections.cc"],
    hdrs = ["connections.h"],
    deps = [
        ":transport_limits",
        "//server/quota",
    ],
)

cc_library(
    name = "port",
    srcs = ["port.cc"],
    hdrs = ["port.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "socket",
    srcs = ["socket.cc"],
    hdrs = ["socket.h"],
    deps = [":policy"],
)
