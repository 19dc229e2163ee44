load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = [
    "//:cpu_backend",
    "//:tests",
])

cc_library(
    name = "pad",
    srcs = ["pad.cc"],
    hdrs = ["pad.h"],
    deps = [
        ":copy_tile",
        ":streaming",
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "concat",
    srcs = ["concat.cc"],
    hdrs = ["concat.h"],
    deps = [
        ":strided_copy",
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "gather",
    srcs = ["gather.cc"],
    hdrs = ["gather.h"],
    deps = [
        ":indices",
        ":lane_picks",
        "//kernels/backend",
        "//kernels/backend:along_axis",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "strided_copy",
    srcs = ["strided_copy.cc"],
    hdrs = ["strided_copy.h"],
    deps = [":copy_tile"],
)

simd_library(
    name = "copy_tile",
    srcs = ["copy_tile.cc"],
    hdrs = ["copy_tile.h"],
    deps = ["//kernels/cpu:tiling"],
)

# What all kernels share, the convolutions included.

SHARED = [
    "//:cpu_backend",
    "//:tests",
]

cc_library(
    name = "streaming",
    srcs = ["streaming.cc"],
    hdrs = ["streaming.h"],
    visibility = SHARED,
    deps = ["//kernels/cpu:simd"],
)

cc_library(
    name = "lane_picks",
    textual_hdrs = ["lane_picks-inl.h"],
    deps = ["//kernels/cpu:simd"],
)

simd_library(
    name = "indices",
    srcs = ["indices.cc"],
    hdrs = ["indices.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)
