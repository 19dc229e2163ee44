package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "constant_pool",
    srcs = ["constant_pool.cc"],
    hdrs = ["constant_pool.h"],
    deps = [
        "//kernels/compiler/passes:fold",
        "//kernels/compiler/passes:simplify",
    ],
)

cc_library(
    name = "network",
    srcs = [
        "network.cc",
        "network_limits.cc",
    ],
    hdrs = [
        "network.h",
        "network_limits.h",
    ],
    deps = [
        ":constant_pool",
        ":schedule",
        "//kernels/core:network_spec",
        "//kernels/ops:registry",
        "//kernels/runtime:plan",
    ],
)

cc_library(
    name = "compile_reservation",
    srcs = ["compile_reservation.cc"],
    hdrs = ["compile_reservation.h"],
    deps = [
        "//kernels/core:shape",
        "//kernels/runtime:request_context",
    ],
)

cc_library(
    name = "run_options",
    srcs = ["run_options.cc"],
    hdrs = ["run_options.h"],
    deps = ["//kernels/core:network_spec"],
)

cc_library(
    name = "compile",
    srcs = ["compile.cc"],
    hdrs = ["compile.h"],
    deps = [
        ":network",
        ":run_options",
        ":schedule",
        ":stage",
        "//kernels/compiler/lower",
        "//kernels/compiler/passes:expand_complex",
        "//kernels/compiler/passes:fuse_attention",
        "//kernels/compiler/passes:fuse_epilogues",
        "//kernels/compiler/passes:fuse_maps",
        "//kernels/compiler/passes:fuse_tails",
        "//kernels/compiler/passes:inline_composites",
        "//kernels/compiler/passes:match_norms",
        "//kernels/compiler/passes:merge_gathers",
        "//kernels/compiler/passes:merge_projections",
        "//kernels/compiler/passes:narrow_operands",
        "//kernels/compiler/passes:rewrite",
        "//kernels/compiler/passes:sign_operands",
        "//kernels/compiler/passes:simplify",
        "//kernels/compiler/passes:vmap",
        "//kernels/compiler/placement",
        "//kernels/ir:composites",
        "//kernels/runtime:slot_pool",
    ],
)

cc_library(
    name = "schedule",
    srcs = [
        "growing_values.cc",
        "growing_values.h",
        "run_keys.cc",
        "schedule.cc",
    ],
    hdrs = [
        "run_keys.h",
        "schedule.h",
    ],
    deps = [
        ":stage",
        "//kernels/core:network_spec",
        "//kernels/core:seeds",
        "//kernels/ops:random_source",
        "//kernels/ops:registry",
        "//kernels/ops/onnx:loop_attrs",
        "//kernels/ops/transform",
    ],
)

cc_library(
    name = "stage",
    srcs = ["stage.cc"],
    hdrs = ["stage.h"],
    deps = [
        "//kernels/ir:key",
        "//kernels/runtime:plan",
    ],
)
