cc_library(
    name = "options",
    srcs = [
        "access_flags.cc",
        "access_flags.h",
        "config_flags.cc",
        "config_flags.h",
        "limit_flags.cc",
        "options.cc",
        "triton_flags.cc",
        "triton_flags.h",
    ],
    hdrs = [
        "limit_flags.h",
        "options.h",
    ],
    deps = [
        "//kernels/backend:cuda_families",
        "//kernels/core:version",
        "//server/access:transport_limits",
        "//server/metrics:options",
        "//server/tracing:options",
        "@conda//:abseil",
        "@conda//:cli11",
        "@conda//:fmt",
        "@conda//:grpc",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "heap",
    srcs = ["heap.cc"],
    hdrs = ["heap.h"],
    deps = [
        ":machine",
        "//kernels/engine",
    ],
)

cc_library(
    name = "hangup_signal",
    srcs = ["hangup_signal.cc"],
    hdrs = ["hangup_signal.h"],
)

cc_library(
    name = "budgets",
    srcs = ["budgets.cc"],
    hdrs = ["budgets.h"],
    deps = [
        ":machine",
        ":options",
        "//kernels/engine",
        "//server/native/sessions:session_table",
    ],
)

cc_library(
    name = "backends",
    srcs = ["backends.cc"],
    hdrs = ["backends.h"],
    linkopts = ["-ldl"],
    deps = [
        ":budgets",
        ":machine",
        ":options",
        "//kernels/backend:cuda_entry",
        "//kernels/cpu:backend",
        "//kernels/engine",
        "//kernels/plugin:crash_report",
        "//kernels/plugin:loader",
        "//kernels/reference",
        "//server/log",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "addresses",
    srcs = ["addresses.cc"],
    hdrs = ["addresses.h"],
    deps = [
        ":options",
        "//kernels/core:status",
        "//proto/wire:host",
    ],
)

cc_library(
    name = "access_policy",
    srcs = ["access_policy.cc"],
    hdrs = ["access_policy.h"],
    deps = [
        ":addresses",
        ":machine",
        ":options",
        "//server/access:policy",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "listeners",
    srcs = [
        "grpc_server.cc",
        "listeners.cc",
    ],
    hdrs = [
        "grpc_server.h",
        "listeners.h",
    ],
    deps = [
        ":addresses",
        ":machine",
        ":options",
        "//kernels/core:status",
        "//server/access:policy",
        "//server/access:port",
        "//server/transport/grpc:acceptor",
        "//server/transport/grpc:admission",
        "//server/transport/grpc:service",
        "//server/transport/grpc:unknown_methods",
        "//server/transport/http:server",
        "@conda//:grpc",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "drain",
    srcs = [
        "drain.cc",
        "stop_signal.cc",
    ],
    hdrs = [
        "drain.h",
        "stop_signal.h",
    ],
    deps = [
        ":listeners",
        "@conda//:spdlog",
    ],
)

cc_binary(
    name = "opserved",
    visibility = ["//visibility:public"],
    deps = [":main"],
)

# A test links it into a server that has a fault.
cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//:tests"],
    deps = [
        ":access_policy",
        ":addresses",
        ":backends",
        ":budgets",
        ":drain",
        ":hangup_signal",
        ":heap",
        ":listeners",
        "//kernels/core:version",
        "//proto/wire:convert",
        "//server/inference/core:inference_server",
        "//server/inference/grpc:service",
        "//server/inference/rest",
        "//server/log",
        "//server/metrics:exporter",
        "//server/native:diagnosis_service",
        "//server/native:model_service",
        "//server/native:op_service",
        "//server/native:tuning_service",
        "//server/transport/grpc:health_service",
        "//server/transport/grpc:reflection_service",
        "@conda//:spdlog",
    ],
)

cc_test(
    name = "machine_test",
    size = "small",
    srcs = ["machine_test.cc"],
    deps = [
        ":machine",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "options_test",
    size = "small",
    srcs = ["options_test.cc"],
    deps = [
        ":options",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "addresses_test",
    size = "small",
    srcs = ["addresses_test.cc"],
    deps = [
        ":addresses",
        "//tests/support:status_testing",
    ],
)
