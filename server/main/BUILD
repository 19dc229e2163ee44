cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    deps = [
        "//kernels/core:version",
        "@conda//:cli11",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "backends",
    srcs = ["backends.cc"],
    hdrs = ["backends.h"],
    linkopts = ["-ldl"],
    deps = [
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
    name = "listener",
    srcs = ["listener.cc"],
    hdrs = ["listener.h"],
    deps = [
        ":options",
        "//kernels/core:status",
        "//proto/wire:convert",
        "@conda//:grpc_reflection",
    ],
)

cc_binary(
    name = "opserved",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":backends",
        ":listener",
        ":machine",
        "//kernels/core:version",
        "//proto/wire:convert",
        "//server/rpc:op_service",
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
    name = "listener_test",
    size = "small",
    srcs = ["listener_test.cc"],
    deps = [
        ":listener",
        "//tests/support:status_testing",
    ],
)
