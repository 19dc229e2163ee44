cc_library(
    name = "convert",
    srcs = ["convert.cc"],
    hdrs = ["convert.h"],
    visibility = ["//:protobuf_users"],
    deps = [
        "//kernels/core:init",
        "//kernels/core:network_spec",
        "//proto/opserve/v1:messages",
    ],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    visibility = ["//:grpc_users"],
)

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    visibility = ["//:grpc_users"],
    deps = [
        "//kernels/core:status",
        "//proto/opserve/v1:messages",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "parsed_size",
    srcs = ["parsed_size.cc"],
    hdrs = ["parsed_size.h"],
    visibility = ["//server:__subpackages__"],
    deps = ["@conda//:protobuf"],
)

cc_library(
    name = "saved_network",
    srcs = ["saved_network.cc"],
    hdrs = ["saved_network.h"],
    visibility = ["//:protobuf_users"],
    deps = [
        ":convert",
        "//kernels/core:network_spec",
        "//proto/opserve/v1:messages",
    ],
)
