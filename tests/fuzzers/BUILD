# libFuzzer's targets, one for each parser. docs/fuzzing.md says how to run them.

load(":defs.bzl", "fuzzer")

cc_library(
    name = "target",
    srcs = ["bytes.cc"],
    hdrs = [
        "bytes.h",
        "mutator.h",
        "target.h",
    ],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "libfuzzer",
    srcs = ["libfuzzer.cc"],
    linkstatic = True,
    deps = [":target"],
    alwayslink = True,
)

cc_library(
    name = "seeds_test",
    srcs = ["seeds_test.cc"],
    linkstatic = True,
    deps = [
        ":target",
        "@conda//:gtest",
    ],
    alwayslink = True,
)

cc_library(
    name = "mutate_message",
    srcs = ["mutate_message.cc"],
    hdrs = ["mutate_message.h"],
    deps = [
        ":target",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "run_network",
    srcs = ["run_network.cc"],
    hdrs = ["run_network.h"],
    deps = [
        "//kernels/reference",
        "//kernels/runtime:engine",
        "//kernels/runtime:run_options",
    ],
)

cc_library(
    name = "seed_networks",
    srcs = ["seed_networks.cc"],
    hdrs = ["seed_networks.h"],
    deps = [
        ":target",
        "//kernels/ops:registry",
        "//proto/opserve/v1:workload",
        "//proto/wire:convert",
    ],
)

fuzzer(
    name = "npy",
    deps = ["//kernels/core:npy"],
)

fuzzer(
    name = "safetensors",
    data = ["//tests/client/files"],
    deps = ["//client/workload:safetensors"],
)

fuzzer(
    name = "network",
    data = ["//tests/workloads"],
    deps = [
        ":mutate_message",
        ":run_network",
        ":seed_networks",
        "//proto/wire:convert",
    ],
)

fuzzer(
    name = "onnx",
    data = ["//tests/workloads"],
    deps = [
        ":mutate_message",
        ":run_network",
        ":seed_networks",
        "//kernels/ops:registry",
        "//kernels/ops/onnx:dtypes",
        "//server/onnx:import",
        "//tests/onnx:models",
        "@conda//:onnx",
    ],
)

fuzzer(
    name = "rest",
    deps = [
        "//server/http:infer_codec",
        "//server/http:json_document",
        "//server/quota",
        "//server/serving:datatypes",
        "//server/serving:request",
        "//server/serving:response",
    ],
)

fuzzer(
    name = "saved",
    data = [
        "//tests/serving:saved",
        "//tests/workloads",
    ],
    deps = [
        ":mutate_message",
        ":run_network",
        ":seed_networks",
        "//proto/wire:convert",
        "//server/serving:saved_network",
    ],
)
