package(default_visibility = ["//server:above_inference_rest"])

cc_library(
    name = "infer_codec",
    srcs = [
        "infer_codec.cc",
        "tensor_json.cc",
        "tensor_json.h",
    ],
    hdrs = ["infer_codec.h"],
    deps = [
        "//kernels/core:dtype",
        "//proto/inference:messages",
        "//server/inference/core:response",
        "//server/models/repository:datatypes",
        "//server/transport/http:body",
        "//server/transport/http:json_document",
        "//server/transport/http:json_source",
        "//server/transport/http:message",
    ],
)

cc_library(
    name = "rest",
    srcs = ["rest.cc"],
    hdrs = ["rest.h"],
    deps = [
        ":infer_codec",
        ":settings_codec",
        "//kernels/core:dtype",
        "//proto/inference:messages",
        "//server/access:policy",
        "//server/inference/core:inference_server",
        "//server/log",
        "//server/models/repository:datatypes",
        "//server/transport/http:json_document",
        "//server/transport/http:message",
    ],
)

cc_library(
    name = "settings_codec",
    srcs = ["settings_codec.cc"],
    hdrs = ["settings_codec.h"],
    deps = [
        "//proto/inference:messages",
        "//server/transport/http:json_document",
    ],
)
