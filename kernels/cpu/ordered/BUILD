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
    name = "scan",
    srcs = ["scan.cc"],
    hdrs = ["scan.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:along_axis",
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
        "//kernels/cpu:ranking",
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
        "//kernels/backend:along_axis",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

cc_library(
    name = "running_extreme",
    srcs = ["running_extreme.cc"],
    hdrs = ["running_extreme.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:along_axis",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)

simd_library(
    name = "determinant",
    srcs = ["determinant.cc"],
    hdrs = ["determinant.h"],
    deps = [
        ":rows_with_scratch",
        "//kernels/backend",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
    ],
)
