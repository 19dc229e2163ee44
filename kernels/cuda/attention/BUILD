load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

filegroup(
    name = "device_headers",
    srcs = [
        "body.h",
        "kernels.h",
        "products.h",
    ],
)

cuda_library(
    name = "kernels",
    srcs = ["attention.cu"],
    hdrs = [":device_headers"],
    cuda_deps = ["//kernels/cuda/program:kernels"],
    has_generated_twins = True,
)

cuda_library(
    name = "prepare",
    srcs = [
        "prepare.cc",
    ],
    hdrs = ["prepare.h"],
    cuda_deps = [
        ":kernels",
        "//kernels/cuda/program:prepare",
    ],
    deps = [
        "//kernels/ir:attention",
        "//kernels/ir:nan_guard",
    ],
)
