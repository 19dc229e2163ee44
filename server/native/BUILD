# The models of a repository, served over the Open Inference Protocol by any transport.

package(default_visibility = ["//server:above_native"])

cc_library(
    name = "call",
    srcs = ["call.cc"],
    hdrs = ["call.h"],
    deps = [
        "//kernels/engine",
        "//server/access:transport_limits",
        "//server/native/sessions:session_table",
    ],
)

cc_library(
    name = "handlers",
    srcs = [
        "discovery.cc",
        "eager.cc",
        "imports.cc",
        "network_request.cc",
        "networks.cc",
        "paging.h",
        "run_codec.cc",
        "sessions.cc",
        "tensor_codec.cc",
        "tensors.cc",
    ],
    hdrs = [
        "handlers.h",
        "network_request.h",
        "run_codec.h",
        "tensor_codec.h",
    ],
    deps = [
        ":call",
        ":splice",
        "//kernels/compiler:compile_reservation",
        "//kernels/compiler:network",
        "//kernels/compiler/passes:vmap",
        "//kernels/core:init",
        "//kernels/core:version",
        "//kernels/engine:plan_cache",
        "//kernels/ops:registry",
        "//proto/opserve/v1:service",
        "//proto/wire:convert",
        "//server/import/common",
        "//server/import/mindir:import",
        "//server/import/onnx:import",
        "//server/transport/grpc:service",
    ],
)

cc_library(
    name = "dispatcher",
    srcs = ["dispatcher.cc"],
    hdrs = ["dispatcher.h"],
    deps = [
        ":call",
        "//server/transport/grpc:service",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "diagnosis_service",
    srcs = ["diagnosis_service.cc"],
    hdrs = ["diagnosis_service.h"],
    deps = [
        ":dispatcher",
        ":handlers",
        "//kernels/diagnosis:compare",
        "//kernels/diagnosis:dot",
        "//kernels/diagnosis:reproduce",
        "//proto/opserve/v1:diagnosis",
        "//proto/wire:convert",
    ],
)

cc_library(
    name = "op_service",
    srcs = ["op_service.cc"],
    hdrs = ["op_service.h"],
    deps = [
        ":dispatcher",
        ":handlers",
        ":outbox",
        "//proto/opserve/v1:service",
        "//proto/wire:status",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "outbox",
    srcs = ["outbox.cc"],
    hdrs = ["outbox.h"],
    deps = ["//proto/opserve/v1:service"],
)

cc_test(
    name = "outbox_test",
    size = "small",
    srcs = ["outbox_test.cc"],
    deps = [
        ":outbox",
        "@conda//:gtest",
    ],
)

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

cc_library(
    name = "model_service",
    srcs = ["model_service.cc"],
    hdrs = ["model_service.h"],
    visibility = PUBLIC,
    deps = [
        ":handlers",
        "//proto/opserve/models/v1:models",
        "//server/inference/core:inference_server",
        "//server/models/repository:registry",
        "//server/native/sessions:session_table",
        "//server/transport/grpc:service",
    ],
)

cc_library(
    name = "tuning_service",
    srcs = ["tuning_service.cc"],
    hdrs = ["tuning_service.h"],
    deps = [
        ":dispatcher",
        ":handlers",
        "//kernels/compiler:network",
        "//kernels/tuning:tune",
        "//proto/opserve/v1:tuning",
        "//server/models/repository:saved_network",
    ],
)

cc_library(
    name = "splice",
    srcs = ["splice.cc"],
    hdrs = ["splice.h"],
    deps = [
        "//kernels/core:network_spec",
        "@conda//:abseil",
    ],
)
