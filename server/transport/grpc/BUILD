package(default_visibility = ["//server:above_transport_grpc"])

cc_library(
    name = "service",
    hdrs = ["service.h"],
    deps = ["//kernels/runtime:execution_slot"],
)

cc_library(
    name = "admission",
    srcs = [
        "admission.cc",
        "inflater.cc",
        "inflater.h",
        "message_budget.cc",
        "raw_request.cc",
        "raw_request.h",
        "request_context.cc",
        "request_context.h",
    ],
    hdrs = [
        "admission.h",
        "message_budget.h",
    ],
    deps = [
        ":service",
        ":streams",
        "//proto/wire:convert",
        "//proto/wire:parsed_size",
        "//proto/wire:status",
        "//server/access:connections",
        "//server/access:policy",
        "//server/access:port",
        "//server/errors",
        "@conda//:grpc",
        "@conda//:spdlog",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "unknown_methods",
    srcs = ["unknown_methods.cc"],
    hdrs = ["unknown_methods.h"],
    deps = [
        "//kernels/core:status",
        "//proto/wire:status",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "health_service",
    srcs = ["health_service.cc"],
    hdrs = ["health_service.h"],
    deps = [
        ":service",
        "//proto/grpc/health/v1:health",
    ],
)

cc_library(
    name = "reflection_service",
    srcs = ["reflection_service.cc"],
    hdrs = ["reflection_service.h"],
    deps = [
        ":service",
        "//proto/grpc/reflection/v1:reflection",
    ],
)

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
        "//server/access:socket",
        "@conda//:abseil",
        "@conda//:grpc",
    ],
)
