# Copies, Concat, Pad and Gather.

load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "kernels",
    srcs = ["kernels.cu"],
    hdrs = ["kernels.h"],
    cuda_deps = ["//kernels/cuda:walk"],
)

cuda_library(
    name = "prepare",
    srcs = [
        "copy.cc",
        "gather.cc",
        "pad.cc",
    ],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":kernels",
        "//kernels/cuda:device",
    ],
)
