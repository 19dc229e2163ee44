load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = ["//:cpu_backend"])

simd_library(
    name = "rows",
    srcs = ["rows.cc"],
    hdrs = ["rows.h"],
    textual_hdrs = [
        "block-inl.h",
        "transposed-inl.h",
    ],
    deps = [
        "//kernels/backend",
        "//kernels/backend:rows",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/program:apply",
    ],
)

simd_library(
    name = "weighted_rows",
    srcs = ["weighted_rows.cc"],
    hdrs = ["weighted_rows.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:along_axis",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/copy:indices",
        "//kernels/cpu/copy:lane_picks",
    ],
)

simd_library(
    name = "quantize_rows",
    srcs = ["quantize_rows.cc"],
    hdrs = ["quantize_rows.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)
