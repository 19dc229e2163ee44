load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "kernels",
    srcs = ["recurrent.cu"],
    hdrs = ["kernels.h"],
    cuda_deps = ["//kernels/cuda:launch"],
    deps = ["//kernels/backend:recurrent_problem"],
)

cuda_library(
    name = "prepare",
    srcs = ["prepare.cc"],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":kernels",
        "//kernels/cuda:device",
    ],
    deps = ["//kernels/backend:recurrent"],
)
