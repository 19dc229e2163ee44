load("//tools:proto.bzl", "proto_cc_library")

proto_cc_library(
    name = "reflection",
    srcs = ["reflection.proto"],
    visibility = ["//server/transport/grpc:__pkg__"],
)
