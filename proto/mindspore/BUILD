load("//tools:proto.bzl", "proto_cc_library")

package(default_visibility = ["//:protobuf_users"])

proto_cc_library(
    name = "checkpoint",
    srcs = ["checkpoint.proto"],
)

proto_cc_library(
    name = "mindir",
    srcs = ["mindir.proto"],
)
