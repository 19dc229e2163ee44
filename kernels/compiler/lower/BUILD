package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "call",
    srcs = ["call.cc"],
    hdrs = ["call.h"],
    deps = [
        "//kernels/ops:registry",
        "//kernels/ops/transform",
    ],
)

cc_library(
    name = "lower",
    srcs = [
        "infer.cc",
        "lower.cc",
        "stage_graph.cc",
        "stage_graph.h",
    ],
    hdrs = [
        "infer.h",
        "lower.h",
    ],
    deps = [
        ":call",
        "//kernels/compiler:compile_reservation",
        "//kernels/compiler:network",
        "//kernels/compiler:schedule",
        "//kernels/compiler:stage",
        "//kernels/compiler/passes:fold",
        "//kernels/compiler/passes:rewrite",
        "//kernels/core:seeds",
        "//kernels/ops:random_source",
    ],
)
