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
        "tile_product.h",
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
        "prepare.cc",
        "tiled.cu",
        "tiled.h",
    ],
    hdrs = [
        "cublas.h",
        "prepare.h",
    ],
    cuda_deps = [":sums"],
    gpu_deps = ["@cuda//:cublas_lt"],
    host_deps = ["//tests/cuda/doubles:cublas_lt"],
)
