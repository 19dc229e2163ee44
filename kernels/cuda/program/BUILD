# Map and Reduce, on one precompiled interpreter.

load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "real",
    hdrs = [
        "real.h",
        "sine.h",
    ],
    cuda_deps = ["//kernels/cuda:launch"],
    deps = ["//kernels/ir:opcode"],
)

cuda_library(
    name = "kernels",
    srcs = [
        "map.cu",
        "reduce.cu",
    ],
    hdrs = [
        "code.h",
        "float_machine.h",
        "general_machine.h",
        "interpreter.h",
        "kernels.h",
    ],
    cuda_deps = [
        ":real",
        "//kernels/cuda:walk",
    ],
    deps = ["//kernels/ir:opcode"],
)

cuda_library(
    name = "prepare",
    srcs = [
        "assemble.cc",
        "assemble.h",
        "map.cc",
        "reduce.cc",
    ],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":kernels",
        "//kernels/cuda:device",
    ],
    deps = [
        "//kernels/backend:combiner",
        "//kernels/ir:program",
    ],
)
