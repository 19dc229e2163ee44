# Map and Reduce: a precompiled interpreter, and the text of the kernels that replace it.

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
        "map_body.h",
        "reduce_body.h",
    ],
    cuda_deps = [
        ":real",
        "//kernels/cuda:walk",
    ],
    has_generated_twins = True,
    deps = ["//kernels/ir:opcode"],
)

cuda_library(
    name = "prepare",
    srcs = [
        "assemble.cc",
        "map.cc",
        "reduce.cc",
        "source.cc",
    ],
    hdrs = [
        "assemble.h",
        "prepare.h",
        "source.h",
    ],
    cuda_deps = [
        "//kernels/cuda/generated:specializable",
        ":kernels",
        "//kernels/cuda:device",
    ],
    deps = [
        "//kernels/backend:combiner",
        "//kernels/ir:program",
    ],
)

filegroup(
    name = "device_headers",
    srcs = [
        "code.h",
        "float_machine.h",
        "general_machine.h",
        "interpreter.h",
        "kernels.h",
        "map_body.h",
        "real.h",
        "reduce_body.h",
        "sine.h",
    ],
)
