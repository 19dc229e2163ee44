package(default_visibility = ["//server:above_inference_grpc"])

cc_library(
    name = "ordered_stream",
    hdrs = ["ordered_stream.h"],
)

cc_library(
    name = "service",
    srcs = ["service.cc"],
    hdrs = ["service.h"],
    deps = [
        ":ordered_stream",
        "//proto/inference:service",
        "//proto/wire:convert",
        "//proto/wire:status",
        "//server/access:transport_limits",
        "//server/inference/core:inference_server",
        "//server/inference/core:response",
        "//server/log",
        "//server/quota",
        "//server/transport/grpc:service",
    ],
)

cc_test(
    name = "ordered_stream_test",
    size = "small",
    srcs = ["ordered_stream_test.cc"],
    deps = [
        ":ordered_stream",
        "@conda//:gtest",
    ],
)
