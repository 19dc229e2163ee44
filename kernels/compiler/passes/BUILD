package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "rewrite",
    srcs = ["rewrite.cc"],
    hdrs = ["rewrite.h"],
    deps = ["//kernels/ir:builder"],
)

cc_library(
    name = "simplify",
    srcs = ["simplify.cc"],
    hdrs = ["simplify.h"],
    deps = [":rewrite"],
)

cc_library(
    name = "fold",
    srcs = ["fold.cc"],
    hdrs = ["fold.h"],
    deps = [":rewrite"],
)

cc_library(
    name = "fuse_epilogues",
    srcs = [
        "activation_chains.cc",
        "activation_chains.h",
        "fuse_epilogues.cc",
    ],
    hdrs = ["fuse_epilogues.h"],
    deps = [
        ":fold",
        ":regrouping",
        ":rewrite",
    ],
)

cc_library(
    name = "regrouping",
    srcs = ["regrouping.cc"],
    hdrs = ["regrouping.h"],
    deps = [
        "//kernels/core:tensor",
        "//kernels/ir:filter_summary",
    ],
)

cc_library(
    name = "fuse_maps",
    srcs = ["fuse_maps.cc"],
    hdrs = ["fuse_maps.h"],
    deps = [":rewrite"],
)

cc_library(
    name = "fuse_attention",
    srcs = ["fuse_attention.cc"],
    hdrs = ["fuse_attention.h"],
    deps = [
        ":fold",
        ":inline_composites",
        ":rewrite",
        "//kernels/backend",
        "//kernels/ir:attention",
        "//kernels/ir:composites",
    ],
)

cc_library(
    name = "vmap",
    srcs = ["vmap.cc"],
    hdrs = ["vmap.h"],
    deps = [
        ":inline_composites",
        ":rewrite",
        "//kernels/core:network_spec",
        "//kernels/ir:batching",
    ],
)

cc_library(
    name = "inline_composites",
    srcs = ["inline_composites.cc"],
    hdrs = ["inline_composites.h"],
    deps = [
        ":rewrite",
        "//kernels/backend",
        "//kernels/ir:recurrent_composite",
    ],
)

cc_library(
    name = "fuse_tails",
    srcs = ["fuse_tails.cc"],
    hdrs = ["fuse_tails.h"],
    deps = [
        ":inline_composites",
        ":rewrite",
        "//kernels/backend",
        "//kernels/ir:fused_product",
    ],
)

cc_library(
    name = "match_norms",
    srcs = ["match_norms.cc"],
    hdrs = ["match_norms.h"],
    deps = [
        ":inline_composites",
        ":rewrite",
        "//kernels/backend",
        "//kernels/ir:composites",
        "//kernels/ops/lib",
    ],
)

cc_library(
    name = "narrow_operands",
    srcs = ["narrow_operands.cc"],
    hdrs = ["narrow_operands.h"],
    deps = [
        ":fold",
        ":inline_composites",
        ":rewrite",
        "//kernels/backend",
        "//kernels/ir:fused_product",
        "//kernels/ops/lib",
    ],
)

cc_library(
    name = "merge_projections",
    srcs = ["merge_projections.cc"],
    hdrs = ["merge_projections.h"],
    deps = [":rewrite"],
)

cc_library(
    name = "sign_operands",
    srcs = ["sign_operands.cc"],
    hdrs = ["sign_operands.h"],
    deps = [
        ":rewrite",
        "//kernels/ops/lib",
    ],
)

cc_library(
    name = "expand_complex",
    srcs = [
        "complex_math.cc",
        "complex_math.h",
        "expand_complex.cc",
    ],
    hdrs = ["expand_complex.h"],
    deps = [
        ":rewrite",
        "//kernels/ops/lib",
    ],
)

cc_library(
    name = "merge_gathers",
    srcs = ["merge_gathers.cc"],
    hdrs = ["merge_gathers.h"],
    deps = [
        ":inline_composites",
        ":rewrite",
        "//kernels/backend",
        "//kernels/ir:indexing_composites",
    ],
)
