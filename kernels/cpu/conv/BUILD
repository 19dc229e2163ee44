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
        ":direct",
        ":geometry",
        ":onednn_conv",
        ":output",
        ":packing",
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "geometry",
    srcs = ["geometry.cc"],
    hdrs = ["geometry.h"],
    deps = ["//kernels/backend"],
)

cc_library(
    name = "packing",
    srcs = ["packing.cc"],
    hdrs = ["packing.h"],
    deps = [":geometry"],
)

cc_library(
    name = "output",
    textual_hdrs = [
        "output-inl.h",
        "tile-inl.h",
    ],
    deps = [
        ":geometry",
        "//kernels/cpu:simd",
    ],
)

cc_library(
    name = "direct_plan",
    srcs = ["direct_plan.cc"],
    hdrs = ["direct_plan.h"],
    deps = [":geometry"],
)

simd_library(
    name = "direct",
    srcs = ["direct.cc"],
    hdrs = ["direct.h"],
    textual_hdrs = [
        "direct_stage-inl.h",
        "direct_tiles-inl.h",
    ],
    deps = [
        ":direct_plan",
        ":geometry",
        ":output",
        ":packing",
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
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "onednn_conv",
    srcs = ["onednn_conv.cc"],
    hdrs = ["onednn_conv.h"],
    deps = [
        ":geometry",
        "//kernels/backend",
        "//kernels/cpu:onednn",
        "//kernels/cpu:thread_pool",
        "@conda//:abseil",
    ],
)
