load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = [
    "//:cpu_backend",
    "//:tests",
])

cc_library(
    name = "matmul",
    srcs = ["matmul.cc"],
    hdrs = ["matmul.h"],
    deps = [
        ":gemm_matmul",
        ":gemv",
        ":tiled_matmul",
        ":tiny",
        "//kernels/backend",
        "//kernels/backend:widening",
        "//kernels/cpu:activation_pass",
        "//kernels/cpu:onednn",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "gemm_matmul",
    srcs = ["gemm_matmul.cc"],
    hdrs = ["gemm_matmul.h"],
    deps = [
        ":gemm",
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu:tiling",
    ],
)

simd_library(
    name = "block_quantized",
    srcs = ["block_quantized.cc"],
    hdrs = ["block_quantized.h"],
    textual_hdrs = [
        "code_panel-inl.h",
        "digits-inl.h",
    ],
    deps = [
        ":gemm",
        ":gemm_tile",
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "gemv",
    srcs = ["gemv.cc"],
    hdrs = ["gemv.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:epilogue_args",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu:tiling",
    ],
)

simd_library(
    name = "tiled_matmul",
    srcs = ["tiled_matmul.cc"],
    hdrs = ["tiled_matmul.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu:tiling",
        "//kernels/cpu/copy:copy_tile",
    ],
)

# What all kernels share, the convolutions included.

cc_library(
    name = "gemm_tile",
    textual_hdrs = [
        "dot-inl.h",
        "output-inl.h",
        "gemm_tile-inl.h",
    ],
    deps = [
        ":gemm_header",
        "//kernels/cpu:activation",
        "//kernels/cpu:epilogue_args",
        "//kernels/cpu:simd",
        "//kernels/cpu:targets",
    ],
)

simd_library(
    name = "gemm",
    srcs = [
        "blocking.cc",
        "blocking.h",
        "byte_panels.cc",
        "byte_panels.h",
        "gemm.cc",
        "integer_gemm.cc",
        "narrow_panels.cc",
        "operands.cc",
        "tail.cc",
    ],
    hdrs = [
        "gemm.h",
        "integer_gemm.h",
        "narrow_panels.h",
        "operands.h",
        "tail.h",
    ],
    deps = [
        ":gemm_tile",
        "//kernels/backend",
        "//kernels/backend:widening",
        "//kernels/backend:yield_point",
        "//kernels/cpu:caches",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu:tiling",
        "//kernels/cpu/copy:copy_tile",
        "//kernels/cpu/program:evaluator",
        "//kernels/cpu/program:in_place",
        "//kernels/cpu/program:loops",
        "//kernels/ir:fused_product",
    ],
)

cc_library(
    name = "gemm_header",
    hdrs = ["gemm.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "tiny",
    srcs = ["tiny.cc"],
    hdrs = ["tiny.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "sparse",
    srcs = ["sparse.cc"],
    hdrs = ["sparse.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:yield_point",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "distances",
    srcs = ["distances.cc"],
    hdrs = ["distances.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)
