load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = [
    "//:cpu_backend",
    "//:tests",
])

cc_library(
    name = "pool",
    srcs = ["pool.cc"],
    hdrs = ["pool.h"],
    deps = [
        ":pool_loops",
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "backward",
    srcs = ["backward.cc"],
    hdrs = ["backward.h"],
    deps = [
        ":pool",
        "//kernels/backend:backward",
        "//kernels/backend:yield_point",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "pool_loops",
    srcs = ["pool_loops.cc"],
    hdrs = ["pool_loops.h"],
    deps = ["//kernels/core:dtype"],
)

# What all kernels share, the convolutions included.

SHARED = [
    "//:cpu_backend",
    "//:tests",
]

simd_library(
    name = "maxima",
    srcs = ["maxima.cc"],
    hdrs = ["maxima.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/copy:lane_picks",
        "//kernels/cpu/ordered:rows_with_scratch",
        "//kernels/ir:indexing_composites",
    ],
)
