load(":simd.bzl", "simd_library")

package(default_visibility = ["//visibility:private"])

cc_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    visibility = ["//:backend_users"],
    deps = [
        ":concat",
        ":cumsum",
        ":gather",
        ":map",
        ":matmul",
        ":onednn",
        ":pad",
        ":pool",
        ":reduce",
        ":scatter",
        ":suppress",
        ":targets",
        ":thread_pool",
        ":top_k",
        "//kernels/backend",
        "//kernels/backend:custom_call",
        "//kernels/cpu/conv",
    ],
)

# A kernel per primitive.

cc_library(
    name = "map",
    srcs = ["map.cc"],
    hdrs = ["map.h"],
    deps = [
        ":evaluator",
        ":strided_copy",
        ":thread_pool",
        "//kernels/backend",
    ],
)

cc_library(
    name = "reduce",
    srcs = ["reduce.cc"],
    hdrs = ["reduce.h"],
    deps = [
        ":evaluator",
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:combiner",
        "//kernels/backend:yield_point",
    ],
)

cc_library(
    name = "matmul",
    srcs = ["matmul.cc"],
    hdrs = ["matmul.h"],
    deps = [
        ":gemm_matmul",
        ":onednn",
        ":rectify",
        ":thread_pool",
        ":tiled_matmul",
        "//kernels/backend",
    ],
)

cc_library(
    name = "gemm_matmul",
    srcs = ["gemm_matmul.cc"],
    hdrs = ["gemm_matmul.h"],
    deps = [
        ":thread_pool",
        ":tiling",
        "//kernels/backend",
        "//kernels/cpu/gemm",
    ],
)

simd_library(
    name = "tiled_matmul",
    srcs = ["tiled_matmul.cc"],
    hdrs = ["tiled_matmul.h"],
    deps = [
        ":copy_tile",
        ":thread_pool",
        ":tiling",
        "//kernels/backend",
    ],
)

cc_library(
    name = "pool",
    srcs = ["pool.cc"],
    hdrs = ["pool.h"],
    deps = [
        ":pool_loops",
        ":thread_pool",
        "//kernels/backend",
    ],
)

simd_library(
    name = "pool_loops",
    srcs = ["pool_loops.cc"],
    hdrs = ["pool_loops.h"],
    deps = ["//kernels/core:dtype"],
)

cc_library(
    name = "pad",
    srcs = ["pad.cc"],
    hdrs = ["pad.h"],
    deps = [
        ":copy_tile",
        ":streaming",
        ":thread_pool",
        "//kernels/backend",
    ],
)

cc_library(
    name = "concat",
    srcs = ["concat.cc"],
    hdrs = ["concat.h"],
    deps = [
        ":strided_copy",
        ":thread_pool",
        "//kernels/backend",
    ],
)

cc_library(
    name = "gather",
    srcs = ["gather.cc"],
    hdrs = ["gather.h"],
    deps = [
        ":thread_pool",
        "//kernels/backend",
    ],
)

cc_library(
    name = "scatter",
    srcs = ["scatter.cc"],
    hdrs = ["scatter.h"],
    deps = [
        ":strided_copy",
        ":thread_pool",
        "//kernels/backend",
    ],
)

cc_library(
    name = "cumsum",
    srcs = ["cumsum.cc"],
    hdrs = ["cumsum.h"],
    deps = [
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:scan",
    ],
)

cc_library(
    name = "top_k",
    srcs = ["top_k.cc"],
    hdrs = ["top_k.h"],
    deps = [
        ":rows_with_scratch",
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:sort_key",
        "//kernels/backend:yield_point",
    ],
)

cc_library(
    name = "suppress",
    srcs = ["suppress.cc"],
    hdrs = ["suppress.h"],
    deps = [
        ":rows_with_scratch",
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:yield_point",
    ],
)

cc_library(
    name = "rows_with_scratch",
    hdrs = ["rows_with_scratch.h"],
    deps = [
        ":thread_pool",
        "//kernels/backend",
    ],
)

# Programs and copies, tile by tile.

cc_library(
    name = "evaluator",
    srcs = ["evaluator.cc"],
    hdrs = ["evaluator.h"],
    deps = [
        ":chain",
        ":copy_tile",
        ":loops",
        ":tiling",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "loops",
    srcs = ["loops.cc"],
    hdrs = ["loops.h"],
    copts = ["-ftree-vectorize"],  # -O2 alone passes over most loops.
    deps = [
        ":vector_loops",
        "//kernels/ir:program",
    ],
)

simd_library(
    name = "vector_loops",
    srcs = [
        "loops.h",
        "vector_loops.cc",
    ],
    hdrs = ["vector_loops.h"],
    deps = [":apply"],
)

simd_library(
    name = "chain",
    srcs = ["chain.cc"],
    hdrs = ["chain.h"],
    deps = [
        ":apply",
        ":loops",
    ],
)

cc_library(
    name = "apply",
    textual_hdrs = [
        "apply-inl.h",
        "math-inl.h",
    ],
    deps = [
        ":activation",
        ":simd",
        "//kernels/ir:program",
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
    visibility = ["//:cpu_backend"],
    deps = [":tiling"],
)

cc_library(
    name = "tiling",
    srcs = ["tiling.cc"],
    hdrs = ["tiling.h"],
    deps = [
        "//kernels/backend:layout",
        "//kernels/ir:program",
    ],
)

# What all kernels share, the convolutions included.

SHARED = [
    "//:cpu_backend",
    "//:tests",
]

cc_library(
    name = "caches",
    hdrs = ["caches.h"],
    visibility = SHARED,
)

cc_library(
    name = "epilogue_args",
    hdrs = ["epilogue_args.h"],
    visibility = SHARED,
    deps = ["//kernels/backend"],
)

cc_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    visibility = SHARED,
    deps = [
        "//kernels/backend:yield_point",
        "@conda//:abseil",
        "@conda//:highway",
    ],
)

# Each target multiplies the compile time, so there are three: AVX-512, AVX2 and the baseline.
cc_library(
    name = "simd",
    defines = ["HWY_DISABLED_TARGETS='(~(HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_SCALAR))'"],
    textual_hdrs = ["simd-inl.h"],
    visibility = SHARED,
    deps = [
        "//kernels/core:dtype",
        "@conda//:highway",
    ],
)

cc_library(
    name = "targets",
    srcs = ["targets.cc"],
    hdrs = ["targets.h"],
    visibility = SHARED,
    deps = [":simd"],
)

cc_library(
    name = "onednn",
    srcs = ["onednn.cc"],
    hdrs = ["onednn.h"],
    visibility = SHARED,
    deps = [
        ":thread_pool",
        "//kernels/backend",
        "@conda//:onednn",
    ],
)

simd_library(
    name = "rectify",
    srcs = ["rectify.cc"],
    hdrs = ["rectify.h"],
    visibility = SHARED,
    deps = [
        ":activation",
        ":thread_pool",
        "//kernels/ir:primitive",
    ],
)

cc_library(
    name = "streaming",
    srcs = ["streaming.cc"],
    hdrs = ["streaming.h"],
    visibility = SHARED,
    deps = [":simd"],
)

cc_library(
    name = "activation",
    textual_hdrs = ["activation-inl.h"],
    visibility = SHARED,
    deps = [
        ":simd",
        "//kernels/ir:primitive",
    ],
)
