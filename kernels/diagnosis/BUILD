# Compares a back end with the reference, and draws plans.

cc_library(
    name = "difference",
    srcs = ["difference.cc"],
    hdrs = ["difference.h"],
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
        "//kernels/ir:builder",
        "//kernels/passes:rewrite",
        "//kernels/runtime:lane",
    ],
)

cc_library(
    name = "slack",
    srcs = ["slack.cc"],
    hdrs = ["slack.h"],
    deps = [
        ":oracle",
        ":rounding",
    ],
)

cc_library(
    name = "audit",
    srcs = ["audit.cc"],
    hdrs = ["audit.h"],
    deps = [
        ":difference",
        ":rounding",
        ":slack",
        "//kernels/runtime:engine",
        "//kernels/runtime:memory_plan",
    ],
)

cc_library(
    name = "piece",
    srcs = ["piece.cc"],
    hdrs = ["piece.h"],
    deps = [
        "//kernels/passes:vmap",
        "//kernels/runtime:engine",
    ],
)

cc_library(
    name = "comparison",
    hdrs = ["comparison.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":difference",
        "//kernels/runtime:engine",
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
        ":piece",
        "//kernels/core:kernel_labels",
    ],
)

cc_library(
    name = "suspect",
    srcs = ["suspect.cc"],
    hdrs = ["suspect.h"],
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
        ":comparison",
        ":nudge",
        ":suspect",
        ":trial",
        "//kernels/passes:vmap",
    ],
)

cc_library(
    name = "reproduce",
    srcs = ["reproduce.cc"],
    hdrs = ["reproduce.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":comparison",
        ":piece",
    ],
)

cc_library(
    name = "dot",
    srcs = ["dot.cc"],
    hdrs = ["dot.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":audit",
        "//kernels/runtime:engine",
    ],
)
