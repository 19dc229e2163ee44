cc_library(
    name = "ordered_stream",
    hdrs = ["ordered_stream.h"],
)

cc_library(
    name = "service",
    srcs = ["service.cc"],
    hdrs = ["service.h"],
    visibility = ["//server/main:__pkg__"],
    deps = [
        ":ordered_stream",
        "//proto/inference:service",
        "//proto/wire:convert",
        "//proto/wire:status",
        "//server/access:transport_limits",
        "//server/log",
        "//server/quota",
        "//server/rpc:service",
        "//server/serving:inference_server",
        "//server/serving:response",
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
