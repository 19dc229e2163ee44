load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

# What products share with convolutions.
cuda_library(
    name = "sums",
    srcs = [
        "activate.cu",
        "epilogue.cc",
    ],
    hdrs = [
        "epilogue.h",
        "epilogue_args.h",
        "finish.h",
        "gemm_tile.h",
    ],
    cuda_deps = [
        "//kernels/cuda:device",
        "//kernels/cuda:launch",
    ],
)

cuda_library(
    name = "prepare",
    srcs = [
        "cublas.cc",
        "gemm.cc",
        "prepare.cc",
        "tiled.cu",
        "tiled.h",
    ],
    hdrs = [
        "cublas.h",
        "gemm.h",
        "prepare.h",
    ],
    cuda_deps = [
        ":sums",
        "//kernels/cuda:candidates",
    ],
    gpu_deps = ["@cuda//:cublas_lt"],
    host_deps = ["//tests/kernels/cuda/doubles:cublas_lt"],
    deps = [
        "//kernels/backend:widening",
        "//kernels/ir:opcode",
    ],
)
