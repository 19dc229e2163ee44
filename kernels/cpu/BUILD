package(default_visibility = [
    "//:cpu_backend",
    "//:tests",
])

cc_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    visibility = ["//:backend_users"],
    deps = [
        ":libraries",
        ":onednn",
        ":special_table",
        ":targets",
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:backward",
        "//kernels/backend:custom_call",
        "//kernels/backend:widening",
        "//kernels/cpu/attention",
        "//kernels/cpu/conv",
        "//kernels/cpu/conv:backward",
        "//kernels/cpu/conv:gemm_conv",
        "//kernels/cpu/copy:concat",
        "//kernels/cpu/copy:gather",
        "//kernels/cpu/copy:indices",
        "//kernels/cpu/copy:pad",
        "//kernels/cpu/matmul",
        "//kernels/cpu/matmul:block_quantized",
        "//kernels/cpu/matmul:distances",
        "//kernels/cpu/matmul:gemm",
        "//kernels/cpu/matmul:gemm_matmul",
        "//kernels/cpu/matmul:sparse",
        "//kernels/cpu/ordered:arg_extreme",
        "//kernels/cpu/ordered:determinant",
        "//kernels/cpu/ordered:positions",
        "//kernels/cpu/ordered:running_extreme",
        "//kernels/cpu/ordered:scan",
        "//kernels/cpu/ordered:scatter",
        "//kernels/cpu/ordered:search",
        "//kernels/cpu/ordered:suppress",
        "//kernels/cpu/ordered:top_k",
        "//kernels/cpu/pool",
        "//kernels/cpu/pool:backward",
        "//kernels/cpu/pool:maxima",
        "//kernels/cpu/program:map",
        "//kernels/cpu/program:reduce",
        "//kernels/cpu/random:random_bits",
        "//kernels/cpu/recurrent",
        "//kernels/cpu/rows",
        "//kernels/cpu/rows:quantize_rows",
        "//kernels/cpu/rows:weighted_rows",
        "//kernels/ir:attention",
        "//kernels/ir:composites",
        "//kernels/ir:indexing_composites",
        "//kernels/ir:recurrent_composite",
    ],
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

cc_library(
    name = "ranking",
    hdrs = ["ranking.h"],
    deps = ["//kernels/backend"],
)

cc_library(
    name = "activation_pass",
    srcs = ["activation_pass.cc"],
    hdrs = ["activation_pass.h"],
    deps = [
        ":thread_pool",
        "//kernels/backend",
        "//kernels/cpu/program:in_place",
    ],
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

cc_library(
    name = "libraries",
    srcs = ["libraries.cc"],
    hdrs = ["libraries.h"],
    deps = [
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:linear_algebra",
        "//kernels/backend:special_functions",
    ],
)

cc_library(
    name = "special_table",
    srcs = ["special_table.cc"],
    hdrs = ["special_table.h"],
    deps = [
        ":thread_pool",
        "//kernels/backend",
        "//kernels/backend:special_functions",
    ],
)
