load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = ["//visibility:private"])

simd_library(
    name = "conv",
    srcs = [
        "conv.cc",
        "deform.cc",
    ],
    hdrs = ["conv.h"],
    visibility = ["//:cpu_backend"],
    deps = [
        ":depthwise",
        ":depthwise_channels_last",
        ":direct",
        ":gemm_conv",
        ":geometry",
        ":onednn_conv",
        ":output",
        ":packing",
        ":pointwise",
        ":skipped_padding",
        ":winograd",
        ":winograd_1d",
        "//kernels/backend",
        "//kernels/backend:widening",
        "//kernels/cpu:activation_pass",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "backward",
    srcs = ["backward.cc"],
    hdrs = ["backward.h"],
    visibility = ["//:cpu_backend"],
    deps = [
        ":onednn_conv",
        ":winograd",
        ":winograd_filter",
        "//kernels/backend:backward",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "geometry",
    srcs = ["geometry.cc"],
    hdrs = ["geometry.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:epilogue_args",
    ],
)

cc_library(
    name = "packing",
    srcs = ["packing.cc"],
    hdrs = ["packing.h"],
    deps = [
        ":geometry",
        ":winograd_points",
    ],
)

cc_library(
    name = "output",
    textual_hdrs = [
        "output-inl.h",
        "tile-inl.h",
    ],
    deps = [
        ":geometry",
        "//kernels/cpu:activation",
        "//kernels/cpu:simd",
    ],
)

cc_library(
    name = "direct_plan",
    srcs = ["direct_plan.cc"],
    hdrs = ["direct_plan.h"],
    deps = [
        ":geometry",
        ":winograd_points",
    ],
)

simd_library(
    name = "direct",
    srcs = ["direct.cc"],
    hdrs = ["direct.h"],
    textual_hdrs = [
        "direct_stage-inl.h",
        "direct_tiles-inl.h",
        "direct_winograd-inl.h",
    ],
    deps = [
        ":direct_plan",
        ":geometry",
        ":output",
        ":packing",
        ":winograd_guard",
        ":winograd_transforms",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "depthwise",
    srcs = ["depthwise.cc"],
    hdrs = ["depthwise.h"],
    textual_hdrs = ["depthwise_bands-inl.h"],
    deps = [
        ":geometry",
        ":output",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "depthwise_channels_last",
    srcs = ["depthwise_channels_last.cc"],
    hdrs = ["depthwise_channels_last.h"],
    deps = [
        ":geometry",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/matmul:gemm_tile",
    ],
)

cc_library(
    name = "pointwise",
    srcs = ["pointwise.cc"],
    hdrs = ["pointwise.h"],
    deps = [
        ":geometry",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/matmul:gemm",
    ],
)

cc_library(
    name = "onednn_conv",
    srcs = ["onednn_conv.cc"],
    hdrs = ["onednn_conv.h"],
    deps = [
        ":geometry",
        ":packing",
        "//kernels/backend",
        "//kernels/cpu:onednn",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "winograd_points",
    srcs = ["winograd_points.cc"],
    hdrs = ["winograd_points.h"],
)

cc_library(
    name = "winograd_transforms",
    textual_hdrs = ["winograd_transforms-inl.h"],
    deps = [
        ":winograd_points",
        "//kernels/cpu/matmul:gemm_tile",
    ],
)

cc_library(
    name = "winograd_plan",
    srcs = ["winograd_plan.cc"],
    hdrs = ["winograd_plan.h"],
    deps = [
        ":geometry",
        ":winograd_cost",
        ":winograd_points",
        "//kernels/cpu:caches",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "winograd",
    srcs = ["winograd.cc"],
    hdrs = ["winograd.h"],
    deps = [
        ":geometry",
        ":packing",
        ":winograd_plan",
        ":winograd_transforms",
        ":winograd_triage",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/matmul:gemm_tile",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "winograd_cost",
    hdrs = ["winograd_cost.h"],
    deps = [":geometry"],
)

cc_library(
    name = "winograd_1d_plan",
    srcs = ["winograd_1d_plan.cc"],
    hdrs = ["winograd_1d_plan.h"],
    deps = [
        ":geometry",
        ":winograd_cost",
        ":winograd_points",
        "//kernels/cpu:caches",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "winograd_1d",
    srcs = ["winograd_1d.cc"],
    hdrs = ["winograd_1d.h"],
    deps = [
        ":geometry",
        ":packing",
        ":winograd_1d_plan",
        ":winograd_guard",
        ":winograd_transforms",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/matmul:gemm",
        "//kernels/cpu/matmul:gemm_tile",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "winograd_filter_plan",
    srcs = ["winograd_filter_plan.cc"],
    hdrs = ["winograd_filter_plan.h"],
    deps = [
        ":geometry",
        ":winograd_points",
        "//kernels/backend:yield_point",
    ],
)

simd_library(
    name = "winograd_filter",
    srcs = ["winograd_filter.cc"],
    hdrs = ["winograd_filter.h"],
    deps = [
        ":geometry",
        ":winograd_filter_plan",
        ":winograd_transforms",
        "//kernels/backend:yield_point",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "gemm_conv",
    srcs = ["gemm_conv.cc"],
    hdrs = ["gemm_conv.h"],
    visibility = ["//:cpu_backend"],
    deps = [
        ":geometry",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/matmul:gemm",
    ],
)

cc_library(
    name = "skipped_padding",
    srcs = ["skipped_padding.cc"],
    hdrs = ["skipped_padding.h"],
    deps = [
        ":geometry",
        ":packing",
    ],
)

cc_library(
    name = "winograd_guard",
    srcs = ["winograd_guard.cc"],
    hdrs = ["winograd_guard.h"],
    textual_hdrs = ["winograd_guard-inl.h"],
    visibility = ["//:tests"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:simd",
        "//kernels/ir:filter_summary",
    ],
)

simd_library(
    name = "winograd_triage",
    srcs = ["winograd_triage.cc"],
    hdrs = ["winograd_triage.h"],
    deps = [
        ":winograd_guard",
        ":winograd_plan",
        "//kernels/cpu:thread_pool",
    ],
)
