load("//tools:proto.bzl", "proto_cc_library")

proto_cc_library(
    name = "reflection",
    srcs = ["reflection.proto"],
    visibility = ["//server/rpc:__pkg__"],
)
