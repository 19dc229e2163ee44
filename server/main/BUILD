cc_library(
    name = "options",
    srcs = [
        "access_flags.cc",
        "access_flags.h",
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
        "//kernels/runtime:engine",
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
        "//kernels/runtime:engine",
        "//server/state:session_table",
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
        "//kernels/plugin:crash_report",
        "//kernels/plugin:loader",
        "//kernels/reference",
        "//kernels/runtime:engine",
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
        "listener.cc",
        "listeners.cc",
    ],
    hdrs = [
        "listener.h",
        "listeners.h",
    ],
    deps = [
        ":addresses",
        ":machine",
        ":options",
        "//kernels/core:status",
        "//server/access:policy",
        "//server/access:port",
        "//server/http:server",
        "//server/rpc:gate",
        "//server/rpc:service",
        "//server/rpc:unknown_methods",
        "//server/transport:acceptor",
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
        "//server/http:rest",
        "//server/inference:service",
        "//server/log",
        "//server/metrics:exporter",
        "//server/rpc:diagnosis_service",
        "//server/rpc:health_service",
        "//server/rpc:op_service",
        "//server/rpc:reflection_service",
        "//server/serving:inference_server",
        "//server/serving:model_service",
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
