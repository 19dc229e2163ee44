# The client library. Programs depend on //client, which adds nothing to it but the name.

HIDDEN = [
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]

# The part of the API that needs no server.
cc_library(
    name = "values",
    srcs = [
        "array.cc",
        "bridge.cc",
        "error.cc",
        "mismatch.cc",
        "network_builder.cc",
        "staged_files.cc",
    ],
    hdrs = [
        "bridge.h",
        "staged_files.h",
    ],
    copts = HIDDEN,
    visibility = ["//client:__subpackages__"],
    deps = [
        "//client:headers",
        "//kernels/core:network_spec",
        "//kernels/core:npy",
        "//kernels/core:tensor",
    ],
    alwayslink = True,
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    copts = HIDDEN,
    visibility = ["//client:__subpackages__"],
    deps = [
        ":values",
        "//proto/wire:host",
    ],
)

cc_library(
    name = "credentials",
    srcs = ["credentials.cc"],
    hdrs = ["credentials.h"],
    copts = HIDDEN,
    visibility = ["//client:__subpackages__"],
    deps = [
        ":values",
        "//client/workload:files",
    ],
)

cc_library(
    name = "retry",
    srcs = [
        "retry.cc",
        "unreachable.cc",
    ],
    hdrs = [
        "retry.h",
        "unreachable.h",
    ],
    copts = HIDDEN,
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "session",
    srcs = [
        "balancer.cc",
        "channel.cc",
        "op_pipeline.cc",
        "session.cc",
    ],
    hdrs = [
        "balancer.h",
        "channel.h",
        "op_pipeline.h",
        "rpc.h",
        "session.h",
    ],
    copts = HIDDEN,
    visibility = ["//client:__subpackages__"],
    deps = [
        ":address",
        ":credentials",
        ":retry",
        ":values",
        "//proto/opserve/v1:service",
        "//proto/wire:convert",
        "//proto/wire:status",
    ],
)

cc_library(
    name = "model_files",
    srcs = ["model_files.cc"],
    hdrs = ["model_files.h"],
    copts = HIDDEN,
    deps = [
        ":values",
        "//client/workload:files",
        "//proto/opserve/outline/v1:outline",
    ],
)

cc_library(
    name = "calls",
    srcs = [
        "argument.cc",
        "client.cc",
        "diagnosis.cc",
        "gradient.cc",
        "import_model.cc",
        "initializer.cc",
        "interpreter.cc",
        "interpreter.h",
        "messages.cc",
        "network.cc",
        "network_call.h",
        "open_model.cc",
        "operand_encoder.cc",
        "operand_encoder.h",
        "private_server.cc",
        "replicas.cc",
        "tensor.cc",
        "transfer.cc",
        "transfer.h",
        "tuning.cc",
        "vmap.cc",
    ],
    hdrs = [
        "handles.h",
        "messages.h",
    ],
    copts = HIDDEN,
    linkopts = ["-ldl"],
    visibility = ["//client:__subpackages__"],
    deps = [
        ":model_files",
        ":session",
        ":values",
        "//client/process",
        "//proto/opserve/infer/v1:infer",
        "//proto/opserve/models/v1:models",
        "//proto/opserve/v1:diagnosis",
        "//proto/opserve/v1:service",
        "//proto/opserve/v1:tuning",
        "//proto/wire:convert",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libopserve_client.so",
    linkopts = [
        "-Wl,-soname,libopserve_client.so",
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        ":calls",
    ],
)

cc_test(
    name = "address_test",
    size = "small",
    srcs = ["address_test.cc"],
    deps = [
        ":address",
        "@conda//:gtest",
    ],
)
