# The models of a repository, served over the Open Inference Protocol by any transport.

package(default_visibility = ["//:tests"])

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

cc_library(
    name = "errors",
    hdrs = ["errors.h"],
    visibility = PUBLIC,
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "options",
    hdrs = ["options.h"],
    visibility = PUBLIC,
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "batch_policy",
    srcs = ["batch_policy.cc"],
    hdrs = ["batch_policy.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "scheduler",
    srcs = ["scheduler.cc"],
    hdrs = ["scheduler.h"],
    deps = [
        ":batch_policy",
        ":errors",
        "//kernels/core:tensor",
        "//kernels/runtime:interruption",
        "//kernels/runtime:turns",
    ],
)

cc_library(
    name = "statistics",
    srcs = ["statistics.cc"],
    hdrs = ["statistics.h"],
    deps = [
        ":options",
        "//kernels/core:status",
    ],
)

cc_library(
    name = "model_files",
    srcs = ["model_files.cc"],
    hdrs = ["model_files.h"],
    deps = [
        "//kernels/core:device",
        "//server/files:byte_source",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "repository",
    srcs = ["repository.cc"],
    hdrs = ["repository.h"],
    deps = [
        ":model_files",
        "//server/files:descriptor",
    ],
)

cc_library(
    name = "saved_network",
    srcs = ["saved_network.cc"],
    hdrs = ["saved_network.h"],
    deps = [
        ":errors",
        ":repository",
        "//kernels/core:network_spec",
        "//kernels/runtime:run_options",
        "//proto/wire:convert",
    ],
)

cc_library(
    name = "shared_memory",
    srcs = ["shared_memory.cc"],
    hdrs = ["shared_memory.h"],
    linkopts = ["-lrt"],
    deps = [
        "//kernels/core:status",
        "//server/files:descriptor",
        "//server/quota",
    ],
)

cc_library(
    name = "text_file",
    srcs = ["text_file.cc"],
    hdrs = ["text_file.h"],
    visibility = ["//server/access:__pkg__"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "classification",
    srcs = ["classification.cc"],
    hdrs = ["classification.h"],
    deps = [
        ":text_file",
        "//kernels/core:tensor",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "datatypes",
    srcs = ["datatypes.cc"],
    hdrs = ["datatypes.h"],
    visibility = PUBLIC,
    deps = [
        "//kernels/core:dtype",
        "//proto/inference:messages",
    ],
)

cc_library(
    name = "config_file",
    srcs = ["config_file.cc"],
    hdrs = ["config_file.h"],
    deps = [
        ":errors",
        ":text_file",
        "//kernels/core:status",
        "//kernels/runtime:run_options",
        "//proto/inference:messages",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "signature",
    srcs = ["signature.cc"],
    hdrs = ["signature.h"],
    deps = [
        ":datatypes",
        ":errors",
        "//kernels/core:network_spec",
        "//proto/inference:messages",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "footprint",
    srcs = ["footprint.cc"],
    hdrs = ["footprint.h"],
    deps = [
        "//kernels/runtime:engine",
        "//server/quota",
    ],
)

cc_library(
    name = "model",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    deps = [
        ":footprint",
        ":options",
        ":scheduler",
        ":signature",
        ":statistics",
        "//kernels/runtime:engine",
        "//kernels/runtime:run_clock",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "warm_up",
    srcs = ["warm_up.cc"],
    hdrs = ["warm_up.h"],
    deps = [
        ":datatypes",
        ":errors",
        ":model",
        ":model_files",
        "//kernels/core:init",
        "//proto/wire:convert",
    ],
)

cc_library(
    name = "instance_groups",
    srcs = ["instance_groups.cc"],
    hdrs = ["instance_groups.h"],
    deps = [
        ":errors",
        "//kernels/runtime:engine",
        "//proto/inference:messages",
    ],
)

cc_library(
    name = "loader",
    srcs = ["loader.cc"],
    hdrs = ["loader.h"],
    deps = [
        ":classification",
        ":config_file",
        ":errors",
        ":instance_groups",
        ":model",
        ":model_files",
        ":saved_network",
        ":warm_up",
        "//kernels/runtime:network",
        "//server/onnx:import",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    deps = [
        ":errors",
        ":loader",
        ":options",
        ":repository",
        ":saved_network",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "request",
    srcs = ["request.cc"],
    hdrs = ["request.h"],
    deps = [
        ":datatypes",
        ":errors",
        ":model",
        ":shared_memory",
        "//proto/inference:messages",
        "//proto/wire:convert",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "response",
    srcs = ["response.cc"],
    hdrs = ["response.h"],
    visibility = PUBLIC,
    deps = [
        ":classification",
        ":datatypes",
        ":errors",
        ":request",
        ":scheduler",
        "//proto/inference:messages",
    ],
)

cc_library(
    name = "inference_server",
    srcs = ["inference_server.cc"],
    hdrs = ["inference_server.h"],
    visibility = PUBLIC,
    deps = [
        ":datatypes",
        ":errors",
        ":options",
        ":registry",
        ":request",
        ":response",
        "//kernels/core:version",
        "//kernels/runtime:lane",
        "//proto/inference:messages",
    ],
)

cc_library(
    name = "model_service",
    srcs = ["model_service.cc"],
    hdrs = ["model_service.h"],
    visibility = PUBLIC,
    deps = [
        ":inference_server",
        ":registry",
        "//proto/opserve/models/v1:models",
        "//server/rpc:handlers",
        "//server/rpc:service",
        "//server/state:session_table",
    ],
)
