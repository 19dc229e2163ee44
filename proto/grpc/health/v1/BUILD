load("//tools:proto.bzl", "proto_cc_library")

proto_cc_library(
    name = "health",
    srcs = ["health.proto"],
    grpc = True,
    visibility = ["//server/main:__pkg__"],
)
