# The models of a repository, served over the Open Inference Protocol by any transport.

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

package(default_visibility = ["//server:above_models_repository"])

cc_library(
    name = "options",
    hdrs = ["options.h"],
    visibility = PUBLIC,
    deps = [
        "//server/quota",
        "//server/tracing:options",
        "@conda//:abseil",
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
        ":repository",
        "//kernels/compiler:run_options",
        "//kernels/core:network_spec",
        "//proto/wire:saved_network",
    ],
)

cc_library(
    name = "classification",
    srcs = ["classification.cc"],
    hdrs = ["classification.h"],
    deps = [
        "//kernels/core:tensor",
        "//server/files:text_file",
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
        ":length_buckets",
        ":ragged_batch",
        "//kernels/compiler:run_options",
        "//kernels/core:status",
        "//proto/inference:messages",
        "//server/errors",
        "//server/files:text_file",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "signature",
    srcs = ["signature.cc"],
    hdrs = ["signature.h"],
    deps = [
        ":datatypes",
        "//kernels/core:network_spec",
        "//proto/inference:messages",
        "//server/errors",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "footprint",
    srcs = ["footprint.cc"],
    hdrs = ["footprint.h"],
    deps = [
        "//kernels/engine",
        "//kernels/runtime:slot_pool",
        "//server/quota",
    ],
)

cc_library(
    name = "model",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    deps = [
        ":footprint",
        ":length_buckets",
        ":options",
        ":queue_settings",
        ":ragged_batch",
        ":sequence_inputs",
        ":servable",
        ":signature",
        ":statistics",
        "//kernels/compiler:schedule",
        "//kernels/engine",
        "//kernels/runtime:run_clock",
        "//server/models/batching:scheduler",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "warm_up",
    srcs = ["warm_up.cc"],
    hdrs = ["warm_up.h"],
    deps = [
        ":datatypes",
        ":model",
        ":model_files",
        ":ports",
        "//kernels/core:init",
        "//proto/wire:convert",
        "//server/errors",
    ],
)

cc_library(
    name = "instance_groups",
    srcs = ["instance_groups.cc"],
    hdrs = ["instance_groups.h"],
    deps = [
        "//kernels/engine",
        "//proto/inference:messages",
        "//server/errors",
    ],
)

cc_library(
    name = "loader",
    srcs = ["loader.cc"],
    hdrs = ["loader.h"],
    deps = [
        ":classification",
        ":config_file",
        ":ensemble",
        ":instance_groups",
        ":model",
        ":model_files",
        ":saved_network",
        ":server_inputs",
        ":warm_up",
        "//kernels/compiler:network",
        "//server/errors",
        "//server/import/common",
        "//server/import/mindir:import",
        "//server/import/onnx:import",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    deps = [
        ":ensemble_graph",
        ":loader",
        ":options",
        ":repository",
        ":saved_network",
        "//server/errors",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "ports",
    srcs = ["ports.cc"],
    hdrs = ["ports.h"],
    deps = [":signature"],
)

cc_library(
    name = "response_cache",
    srcs = ["response_cache.cc"],
    hdrs = ["response_cache.h"],
    linkopts = ["-lcrypto"],
    deps = [
        "//server/models/batching:scheduler",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "servable",
    srcs = ["servable.cc"],
    hdrs = ["servable.h"],
    deps = [
        ":options",
        ":response_cache",
        ":signature",
        ":statistics",
        "//kernels/engine",
        "//server/models/batching:scheduler",
        "//server/models/batching:sequence_table",
        "//server/tracing:span",
    ],
)

cc_library(
    name = "ragged_batch",
    srcs = ["ragged_batch.cc"],
    hdrs = ["ragged_batch.h"],
    deps = [
        ":datatypes",
        ":ports",
        ":signature",
        "//kernels/core:init",
        "//server/errors",
        "//server/models/batching:mover",
    ],
)

cc_library(
    name = "length_buckets",
    srcs = ["length_buckets.cc"],
    hdrs = ["length_buckets.h"],
    deps = [
        ":ports",
        ":signature",
        "//server/errors",
        "//server/models/batching:mover",
    ],
)

cc_library(
    name = "sequence_inputs",
    srcs = ["sequence_inputs.cc"],
    hdrs = ["sequence_inputs.h"],
    deps = [
        ":datatypes",
        ":model_files",
        ":signature",
        "//kernels/core:init",
        "//proto/wire:convert",
        "//server/errors",
        "//server/models/batching:mover",
        "//server/models/batching:sequence_table",
    ],
)

cc_library(
    name = "queue_settings",
    srcs = ["queue_settings.cc"],
    hdrs = ["queue_settings.h"],
    deps = [":servable"],
)

cc_library(
    name = "ensemble_graph",
    srcs = ["ensemble_graph.cc"],
    hdrs = ["ensemble_graph.h"],
    deps = [
        "//kernels/core:status",
        "//proto/inference:messages",
    ],
)

cc_library(
    name = "ensemble",
    srcs = ["ensemble.cc"],
    hdrs = ["ensemble.h"],
    deps = [
        ":ensemble_graph",
        ":ports",
        ":servable",
        "//server/errors",
        "//server/models/batching:mover",
    ],
)

cc_library(
    name = "server_inputs",
    srcs = ["server_inputs.cc"],
    hdrs = ["server_inputs.h"],
    deps = [
        ":ragged_batch",
        ":sequence_inputs",
        ":signature",
    ],
)

cc_library(
    name = "poller",
    srcs = ["poller.cc"],
    hdrs = ["poller.h"],
    deps = [
        ":registry",
        "//server/errors",
        "@conda//:spdlog",
    ],
)
