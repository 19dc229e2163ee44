package(default_visibility = ["//server/main:__pkg__"])

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "//kernels/core:status",
        "@conda//:json",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "message",
    srcs = ["message.cc"],
    hdrs = ["message.h"],
    deps = [":json"],
)

cc_library(
    name = "compression",
    srcs = ["compression.cc"],
    hdrs = ["compression.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":compression",
        ":message",
        "//kernels/core:status",
        "@conda//:httplib",
        "@conda//:protobuf",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "rest",
    srcs = [
        "infer_codec.cc",
        "infer_codec.h",
        "rest.cc",
        "tensor_json.cc",
        "tensor_json.h",
    ],
    hdrs = ["rest.h"],
    deps = [
        ":json",
        ":message",
        "//kernels/core:dtype",
        "//proto/inference:messages",
        "//server/log",
        "//server/serving:datatypes",
        "//server/serving:inference_server",
    ],
)

cc_test(
    name = "compression_test",
    size = "small",
    srcs = ["compression_test.cc"],
    deps = [
        ":compression",
        "@conda//:gtest",
    ],
)
