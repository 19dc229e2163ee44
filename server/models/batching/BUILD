# The models of a repository, served over the Open Inference Protocol by any transport.

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

package(default_visibility = ["//server:above_models_batching"])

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
        "//kernels/core:tensor",
        "//kernels/runtime:fair_queuing",
        "//kernels/runtime:request_context",
        "//server/errors",
    ],
)

cc_library(
    name = "mover",
    srcs = ["mover.cc"],
    hdrs = ["mover.h"],
    deps = [
        ":scheduler",
        "//kernels/engine",
    ],
)

cc_library(
    name = "sequence_table",
    srcs = ["sequence_table.cc"],
    hdrs = ["sequence_table.h"],
    deps = [
        ":batch_policy",
        "//kernels/core:tensor",
        "//kernels/runtime:fair_queuing",
        "//kernels/runtime:request_context",
        "//server/errors",
        "//server/quota",
    ],
)
