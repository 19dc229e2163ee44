# The primitives that depend on the order of elements: TopK, Scatter, Suppress and CumSum.

load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "kernels",
    srcs = [
        "cumsum.cu",
        "scatter.cu",
        "sort.cu",
        "suppress.cu",
    ],
    hdrs = [
        "kernels.h",
        "numbers.h",
    ],
    cuda_deps = [
        "//kernels/cuda:launch",
        "//kernels/cuda/program:real",
    ],
    deps = [
        "//kernels/backend:sort_key",
        "//kernels/ir:opcode",
    ],
)

cuda_library(
    name = "prepare",
    srcs = [
        "prepare.cc",
        "sort.cc",
        "sort.h",
    ],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":kernels",
        "//kernels/cuda:device",
        "//kernels/cuda/copy:prepare",
    ],
    deps = [
        "//kernels/backend:along_axis",
        "//kernels/backend:combiner",
    ],
)
