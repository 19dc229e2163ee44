cc_library(
    name = "call",
    srcs = ["call.cc"],
    hdrs = ["call.h"],
    deps = [
        "//kernels/runtime:engine",
        "//server/access:transport_limits",
        "//server/state:session_table",
    ],
)

cc_library(
    name = "handlers",
    srcs = [
        "discovery.cc",
        "eager.cc",
        "network_request.cc",
        "networks.cc",
        "onnx_models.cc",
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
    visibility = ["//server/serving:__pkg__"],
    deps = [
        ":call",
        "//kernels/core:init",
        "//kernels/core:version",
        "//kernels/ops:registry",
        "//kernels/passes:vmap",
        "//kernels/runtime:compile_room",
        "//kernels/runtime:network",
        "//kernels/runtime:plan_cache",
        "//proto/opserve/v1:service",
        "//proto/wire:convert",
        "//server/onnx:import",
    ],
)

cc_library(
    name = "service",
    hdrs = ["service.h"],
    visibility = ["//server:__subpackages__"],
    deps = ["//kernels/runtime:lane"],
)

cc_library(
    name = "gate",
    srcs = [
        "gate.cc",
        "inflater.cc",
        "inflater.h",
        "interruption.cc",
        "interruption.h",
        "message_budget.cc",
        "raw_request.cc",
        "raw_request.h",
    ],
    hdrs = [
        "gate.h",
        "message_budget.h",
    ],
    visibility = ["//server/main:__pkg__"],
    deps = [
        ":service",
        "//proto/wire:convert",
        "//proto/wire:parsed_size",
        "//proto/wire:status",
        "//server/access:connections",
        "//server/access:policy",
        "//server/access:port",
        "//server/serving:errors",
        "//server/transport:streams",
        "@conda//:grpc",
        "@conda//:spdlog",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "unknown_methods",
    srcs = ["unknown_methods.cc"],
    hdrs = ["unknown_methods.h"],
    visibility = ["//server/main:__pkg__"],
    deps = [
        "//kernels/core:status",
        "//proto/wire:status",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "health_service",
    srcs = ["health_service.cc"],
    hdrs = ["health_service.h"],
    visibility = ["//server/main:__pkg__"],
    deps = [
        ":service",
        "//proto/grpc/health/v1:health",
    ],
)

cc_library(
    name = "reflection_service",
    srcs = ["reflection_service.cc"],
    hdrs = ["reflection_service.h"],
    visibility = ["//server/main:__pkg__"],
    deps = [
        ":service",
        "//proto/grpc/reflection/v1:reflection",
    ],
)

cc_library(
    name = "dispatcher",
    srcs = ["dispatcher.cc"],
    hdrs = ["dispatcher.h"],
    deps = [
        ":call",
        ":service",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "diagnosis_service",
    srcs = ["diagnosis_service.cc"],
    hdrs = ["diagnosis_service.h"],
    visibility = ["//server/main:__pkg__"],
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
    visibility = ["//server/main:__pkg__"],
    deps = [
        ":dispatcher",
        ":handlers",
        ":outbox",
        "//proto/opserve/v1:service",
        "//proto/wire:status",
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
