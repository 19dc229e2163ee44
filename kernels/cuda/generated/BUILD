# Kernels that NVRTC compiles at run time, from the headers of the precompiled ones.

load("//tools:cuda.bzl", "cuda_library", "embedded_headers")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "specializable",
    srcs = ["specializable.cc"],
    hdrs = ["specializable.h"],
    cuda_deps = ["//kernels/cuda:device"],
)

embedded_headers(
    name = "headers",
    srcs = [
        "standard_library.h",
        "//kernels/backend:row_problem.h",
        "//kernels/core:dtype.h",
        "//kernels/cuda:device_headers",
        "//kernels/cuda/attention:device_headers",
        "//kernels/cuda/program:device_headers",
        "//kernels/cuda/rows:device_headers",
        "//kernels/ir:opcode.h",
        "//kernels/ir:scalar_functions.h",
        "@cuda//:half_headers",
    ],
)

cuda_library(
    name = "generator",
    srcs = [
        "generator.cc",
        "headers.inc",
        "nvrtc.cc",
        "nvrtc.h",
    ],
    hdrs = ["generator.h"],
    cuda_deps = [
        ":specializable",
        "//kernels/cuda/self_check:memory_image",
    ],
    host_deps = ["//tests/kernels/cuda/doubles:nvrtc"],
    deps = [
        "@conda//:spdlog",
        "@cuda//:nvrtc_on_demand",
    ],
)
