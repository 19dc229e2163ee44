load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "self_check",
    srcs = [
        "cases.cc",
        "cases.h",
        "memory_image.cc",
        "memory_image.h",
        "self_check.cc",
    ],
    hdrs = ["self_check.h"],
    cuda_deps = ["//kernels/cuda:kernel_library"],
    deps = [
        "//kernels/ir:composites",
        "//kernels/ir:recurrent_composite",
        "@conda//:spdlog",
    ],
)
