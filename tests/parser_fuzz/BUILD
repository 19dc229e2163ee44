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
        "//kernels/compiler:run_options",
        "//kernels/engine",
        "//kernels/reference",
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
    name = "npz",
    data = ["//tests/client/lib/files"],
    deps = ["//client/workload:npz"],
)

fuzzer(
    name = "safetensors",
    data = ["//tests/client/lib/files"],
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
        "//server/import/onnx:import",
        "//tests/server/import:models",
        "@conda//:onnx",
    ],
)

fuzzer(
    name = "mindir",
    data = ["//tests/workloads"],
    deps = [
        ":mutate_message",
        ":run_network",
        "//proto/mindspore:mindir",
        "//server/import/mindir:import",
    ],
)

fuzzer(
    name = "ckpt",
    data = ["//tests/workloads"],
    deps = [
        ":mutate_message",
        ":run_network",
        "//proto/mindspore:checkpoint",
        "//server/import/mindir:import",
    ],
)

fuzzer(
    name = "rest",
    deps = [
        "//server/inference/core:request",
        "//server/inference/core:response",
        "//server/inference/rest:infer_codec",
        "//server/models/repository:datatypes",
        "//server/quota",
        "//server/transport/http:json_document",
    ],
)

fuzzer(
    name = "saved",
    data = [
        "//tests/server/models:saved",
        "//tests/workloads",
    ],
    deps = [
        ":mutate_message",
        ":run_network",
        ":seed_networks",
        "//proto/wire:convert",
        "//server/models/repository:saved_network",
    ],
)
