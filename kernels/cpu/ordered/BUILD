load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = [
    "//:cpu_backend",
    "//:tests",
])

cc_library(
    name = "scatter",
    srcs = ["scatter.cc"],
    hdrs = ["scatter.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/copy:strided_copy",
    ],
)

simd_library(
    name = "cumsum",
    srcs = ["cumsum.cc"],
    hdrs = ["cumsum.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:scan",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "top_k",
    srcs = ["top_k.cc"],
    hdrs = ["top_k.h"],
    deps = [
        ":rows_with_scratch",
        "//kernels/backend",
        "//kernels/backend:sort_key",
        "//kernels/backend:yield_point",
        "//kernels/cpu:thread_pool",
        "@conda//:highway_sort",
    ],
)

cc_library(
    name = "suppress",
    srcs = ["suppress.cc"],
    hdrs = ["suppress.h"],
    deps = [
        ":rows_with_scratch",
        "//kernels/backend",
        "//kernels/backend:yield_point",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "rows_with_scratch",
    hdrs = ["rows_with_scratch.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

# What all kernels share, the convolutions included.

SHARED = [
    "//:cpu_backend",
    "//:tests",
]

cc_library(
    name = "positions",
    srcs = ["positions.cc"],
    hdrs = ["positions.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "search",
    srcs = ["search.cc"],
    hdrs = ["search.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:sort_key",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "arg_extreme",
    srcs = ["arg_extreme.cc"],
    hdrs = ["arg_extreme.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:along_axis",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)
