load("//tools:proto.bzl", "proto_cc_library")

proto_cc_library(
    name = "health",
    srcs = ["health.proto"],
    grpc = True,
    visibility = [
        "//client/cli:__pkg__",
        "//server/transport/grpc:__pkg__",
    ],
)
