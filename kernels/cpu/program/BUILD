load("//kernels/cpu:simd.bzl", "simd_library")

# A kernel per primitive.

package(default_visibility = [
    "//:cpu_backend",
    "//:tests",
])

cc_library(
    name = "map",
    srcs = ["map.cc"],
    hdrs = ["map.h"],
    deps = [
        ":evaluator",
        "//kernels/backend",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/copy:strided_copy",
    ],
)

cc_library(
    name = "reduce",
    srcs = ["reduce.cc"],
    hdrs = ["reduce.h"],
    deps = [
        ":evaluator",
        "//kernels/backend",
        "//kernels/backend:combiner",
        "//kernels/backend:yield_point",
        "//kernels/cpu:thread_pool",
    ],
)

# Programs and copies, tile by tile.

cc_library(
    name = "in_place",
    srcs = ["in_place.cc"],
    hdrs = ["in_place.h"],
    deps = [":evaluator"],
)

cc_library(
    name = "evaluator",
    srcs = ["evaluator.cc"],
    hdrs = ["evaluator.h"],
    deps = [
        ":chain",
        ":loops",
        "//kernels/cpu:tiling",
        "//kernels/cpu/copy:copy_tile",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "loops",
    srcs = ["loops.cc"],
    hdrs = ["loops.h"],
    copts = ["-ftree-vectorize"],  # -O2 alone passes over most loops.
    deps = [
        ":division_loops",
        ":library_loops",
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
        "//kernels/cpu:activation",
        "//kernels/cpu:simd",
        "//kernels/ir:program",
    ],
)

simd_library(
    name = "library_loops",
    srcs = [
        "library_loops.cc",
        "loops.h",
    ],
    hdrs = ["library_loops.h"],
    deps = [":apply"],
)

simd_library(
    name = "division_loops",
    srcs = [
        "division_loops.cc",
        "loops.h",
    ],
    hdrs = ["division_loops.h"],
    deps = ["//kernels/ir:program"],
)
