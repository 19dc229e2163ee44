load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

cuda_library(
    name = "kernels",
    srcs = ["rows.cu"],
    hdrs = [
        "formulas.h",
        "kernels.h",
        "row.h",
    ],
    cuda_deps = ["//kernels/cuda:launch"],
    has_generated_twins = True,
    deps = ["//kernels/backend:row_problem"],
)

cuda_library(
    name = "prepare",
    srcs = ["prepare.cc"],
    hdrs = ["prepare.h"],
    cuda_deps = [
        "//kernels/cuda/generated:specializable",
        ":kernels",
        "//kernels/cuda:device",
    ],
    deps = ["//kernels/backend:rows"],
)

filegroup(
    name = "device_headers",
    srcs = [
        "formulas.h",
        "kernels.h",
        "row.h",
    ],
)
