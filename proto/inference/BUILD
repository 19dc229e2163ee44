load("//tools:proto.bzl", "proto_cc_library")

# The client library must not link these: a program may have its own `inference` stubs.
package(default_visibility = [
    "//:tests",
    "//server:__subpackages__",
])

proto_cc_library(
    name = "messages",
    srcs = [
        "messages.proto",
        "model_config.proto",
    ],
)

proto_cc_library(
    name = "service",
    srcs = ["service.proto"],
    grpc = True,
    deps = [":messages"],
)
