load("//tools:proto.bzl", "proto_cc_library")

proto_cc_library(
    name = "outline",
    srcs = ["outline.proto"],
    visibility = [
        "//client/lib:__pkg__",
        "//tests/client/python:__pkg__",
    ],
)
