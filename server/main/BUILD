cc_library(
    name = "options",
    srcs = [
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
        "//kernels/core:version",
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
        "//kernels/plugin:loader",
        "//kernels/reference",
        "//kernels/runtime:engine",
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
    ],
)

cc_library(
    name = "web",
    srcs = ["web.cc"],
    hdrs = ["web.h"],
    deps = [
        ":addresses",
        ":options",
        "//server/http:server",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "listener",
    srcs = ["listener.cc"],
    hdrs = ["listener.h"],
    deps = [
        ":options",
        "//kernels/core:status",
        "//proto/grpc/health/v1:health",
        "//proto/wire:convert",
        "@conda//:grpc_reflection",
    ],
)

cc_binary(
    name = "opserved",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":addresses",
        ":backends",
        ":budgets",
        ":listener",
        ":web",
        "//kernels/core:version",
        "//proto/wire:convert",
        "//server/http:rest",
        "//server/inference:service",
        "//server/log",
        "//server/metrics:exporter",
        "//server/rpc:diagnosis_service",
        "//server/rpc:op_service",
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
