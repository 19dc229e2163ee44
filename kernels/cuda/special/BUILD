load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "kernels",
    srcs = ["special.cu"],
    hdrs = ["kernels.h"],
    cuda_deps = ["//kernels/cuda:launch"],
    is_library_code = True,
    deps = [
        "//kernels/backend:special_functions_inl",
        "//kernels/ir:special_function",
    ],
)

cuda_library(
    name = "prepare",
    srcs = ["prepare.cc"],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":kernels",
        "//kernels/cuda:device",
    ],
    deps = ["//kernels/backend"],
)
