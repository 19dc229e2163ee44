load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "cudnn",
    srcs = [
        "cudnn.cc",
        "cudnn_descriptor.cc",
    ],
    hdrs = [
        "cudnn.h",
        "cudnn_descriptor.h",
    ],
    cuda_deps = ["//kernels/cuda:device"],
    gpu_deps = ["@cuda//:cudnn"],
    host_deps = ["//tests/kernels/cuda/doubles:cudnn"],
)

cuda_library(
    name = "kernels",
    srcs = [
        "deform.cu",
        "depthwise.cu",
        "direct.cu",
        "few_channel.cu",
        "halo_tile.h",
        "halo_tiling.cc",
        "halo_tiling.h",
        "tensor_core.cu",
    ],
    hdrs = ["kernels.h"],
    cuda_deps = ["//kernels/cuda/matmul:sums"],
)

cuda_library(
    name = "prepare",
    srcs = [
        "own_kernels.cc",
        "problem.cc",
        "problem.h",
        "with_cudnn.cc",
    ],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":cudnn",
        ":kernels",
        "//kernels/cuda:candidates",
    ],
    deps = ["//kernels/backend:backward"],
)
