package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "streams",
    srcs = [
        "inbound_stream.cc",
        "stream_table.cc",
    ],
    hdrs = [
        "handoff.h",
        "inbound_stream.h",
        "stream_table.h",
    ],
    linkopts = ["-lcrypto"],
    deps = [
        "//kernels/core:status",
        "//server/access:transport_limits",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "frame_filter",
    srcs = [
        "frame_filter.cc",
        "frame_scanner.cc",
    ],
    hdrs = [
        "frame_filter.h",
        "frame_scanner.h",
    ],
    deps = [
        ":streams",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "acceptor",
    srcs = [
        "acceptor.cc",
        "endpoint.cc",
        "poller.cc",
        "socket.cc",
    ],
    hdrs = [
        "acceptor.h",
        "endpoint.h",
        "poller.h",
        "socket.h",
    ],
    deps = [
        ":frame_filter",
        ":streams",
        "//kernels/core:status",
        "//server/access:policy",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)
