package(default_visibility = ["//visibility:private"])

cc_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    visibility = ["//:backend_users"],
    deps = [
        ":onednn",
        ":targets",
        ":thread_pool",
        "//kernels/backend",
    ],
)

# What the kernels share.

SHARED = [
    "//:cpu_backend",
    "//:tests",
]

cc_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    visibility = SHARED,
    deps = [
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
