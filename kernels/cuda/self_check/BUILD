load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "self_check",
    srcs = [
        "cases.cc",
        "cases.h",
        "self_check.cc",
    ],
    hdrs = ["self_check.h"],
    cuda_deps = [
        ":memory_image",
        "//kernels/cuda:kernel_library",
    ],
    deps = [
        "//kernels/ir:attention",
        "//kernels/ir:composites",
        "//kernels/ir:recurrent_composite",
        "@conda//:spdlog",
    ],
)

cuda_library(
    name = "memory_image",
    srcs = ["memory_image.cc"],
    hdrs = ["memory_image.h"],
    cuda_deps = ["//kernels/cuda:device"],
)
