load("//tools:proto.bzl", "proto_cc_library")

package(default_visibility = ["//:protobuf_users"])

proto_cc_library(
    name = "messages",
    srcs = [
        "error.proto",
        "network.proto",
        "tensor.proto",
    ],
)

proto_cc_library(
    name = "service",
    srcs = ["service.proto"],
    grpc = True,
    visibility = ["//:grpc_users"],
    deps = [":messages"],
)

proto_cc_library(
    name = "diagnosis",
    srcs = ["diagnosis.proto"],
    grpc = True,
    visibility = ["//:grpc_users"],
    deps = [":messages"],
)

proto_cc_library(
    name = "workload",
    srcs = ["workload.proto"],
    deps = [":messages"],
)

proto_cc_library(
    name = "tuning",
    srcs = ["tuning.proto"],
    grpc = True,
    visibility = ["//:grpc_users"],
    deps = [":messages"],
)
