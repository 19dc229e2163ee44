package(default_visibility = ["//server:above_transport_http"])

cc_library(
    name = "account",
    srcs = ["account.cc"],
    hdrs = ["account.h"],
    deps = ["//server/quota"],
)

cc_library(
    name = "body",
    srcs = ["body.cc"],
    hdrs = ["body.h"],
    deps = [
        ":account",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "//kernels/core:status",
        "@conda//:json",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "json_source",
    srcs = ["json_source.cc"],
    hdrs = ["json_source.h"],
    deps = [
        ":account",
        "//kernels/core:shape",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "json_document",
    srcs = ["json_document.cc"],
    hdrs = ["json_document.h"],
    deps = [
        ":account",
        ":json",
        ":json_source",
    ],
)

cc_library(
    name = "message",
    srcs = ["message.cc"],
    hdrs = ["message.h"],
    deps = [
        ":account",
        ":body",
        ":json",
    ],
)

cc_library(
    name = "compression",
    srcs = ["compression.cc"],
    hdrs = ["compression.h"],
    deps = [
        ":body",
        "@conda//:abseil",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "request_head",
    srcs = ["request_head.cc"],
    hdrs = ["request_head.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "server",
    srcs = [
        "connection.cc",
        "connection.h",
        "server.cc",
        "socket.cc",
        "socket.h",
    ],
    hdrs = ["server.h"],
    deps = [
        ":compression",
        ":message",
        ":request_head",
        "//kernels/core:status",
        "//server/access:connections",
        "//server/access:policy",
        "//server/access:port",
        "//server/access:socket",
        "//server/access:transport_limits",
        "@conda//:httplib",
        "@conda//:protobuf",
        "@conda//:spdlog",
    ],
)

cc_test(
    name = "compression_test",
    size = "small",
    srcs = ["compression_test.cc"],
    deps = [
        ":compression",
        "@conda//:gtest",
    ],
)
