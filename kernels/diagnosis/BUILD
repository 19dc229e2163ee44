# Compares a back end with the reference, and draws plans.

cc_library(
    name = "difference",
    srcs = ["difference.cc"],
    hdrs = ["difference.h"],
    visibility = ["//kernels/tuning:__pkg__"],
    deps = ["//kernels/core:tensor"],
)

cc_library(
    name = "rounding",
    srcs = ["rounding.cc"],
    hdrs = ["rounding.h"],
    deps = [
        ":difference",
        "//kernels/runtime:plan",
    ],
)

cc_library(
    name = "oracle",
    srcs = ["oracle.cc"],
    hdrs = ["oracle.h"],
    deps = [
        "//kernels/backend",
        "//kernels/compiler/passes:inline_composites",
        "//kernels/compiler/passes:rewrite",
        "//kernels/compiler/placement",
        "//kernels/ir:builder",
        "//kernels/runtime:execution_slot",
    ],
)

cc_library(
    name = "error_bound",
    srcs = ["error_bound.cc"],
    hdrs = ["error_bound.h"],
    deps = [
        ":oracle",
        ":rounding",
    ],
)

cc_library(
    name = "composite_bound",
    srcs = ["composite_bound.cc"],
    hdrs = ["composite_bound.h"],
    deps = [
        ":attention_bound",
        ":error_bound",
        ":oracle",
        ":recurrent_bound",
        ":rounding",
        "//kernels/ir:composites",
        "//kernels/ir:fused_product",
        "//kernels/ir:recurrent_composite",
    ],
)

cc_library(
    name = "attention_bound",
    srcs = ["attention_bound.cc"],
    hdrs = ["attention_bound.h"],
    deps = [
        ":error_bound",
        ":oracle",
        "//kernels/ir:attention",
    ],
)

cc_library(
    name = "recurrent_bound",
    srcs = ["recurrent_bound.cc"],
    hdrs = ["recurrent_bound.h"],
    deps = [
        ":error_bound",
        ":oracle",
        ":rounding",
        "//kernels/ir:recurrent_composite",
    ],
)

cc_library(
    name = "audit",
    srcs = ["audit.cc"],
    hdrs = ["audit.h"],
    deps = [
        ":composite_bound",
        ":difference",
        ":error_bound",
        ":rounding",
        "//kernels/compiler/memory_plan",
        "//kernels/engine",
    ],
)

cc_library(
    name = "subgraph",
    srcs = ["subgraph.cc"],
    hdrs = ["subgraph.h"],
    visibility = ["//kernels/tuning:__pkg__"],
    deps = [
        ":comparison",
        "//kernels/compiler:schedule",
        "//kernels/compiler/passes:vmap",
        "//kernels/engine",
    ],
)

cc_library(
    name = "comparison",
    hdrs = ["comparison.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":difference",
        "//kernels/engine",
    ],
)

cc_library(
    name = "trial",
    srcs = ["trial.cc"],
    hdrs = ["trial.h"],
    deps = [
        ":audit",
        ":comparison",
        ":oracle",
        ":subgraph",
        "//kernels/core:kernel_labels",
    ],
)

cc_library(
    name = "candidate",
    srcs = ["candidate.cc"],
    hdrs = ["candidate.h"],
    deps = [
        ":rounding",
        ":trial",
    ],
)

cc_library(
    name = "nudge",
    srcs = ["nudge.cc"],
    hdrs = ["nudge.h"],
    deps = [":comparison"],
)

cc_library(
    name = "compare",
    srcs = ["compare.cc"],
    hdrs = ["compare.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":audit",
        ":candidate",
        ":comparison",
        ":nudge",
        ":trial",
        "//kernels/compiler/passes:vmap",
        "//kernels/ir:composites",
        "//kernels/ir:fused_product",
    ],
)

cc_library(
    name = "reproduce",
    srcs = ["reproduce.cc"],
    hdrs = ["reproduce.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":comparison",
        ":subgraph",
    ],
)

cc_library(
    name = "dot",
    srcs = ["dot.cc"],
    hdrs = ["dot.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":audit",
        "//kernels/engine",
    ],
)
