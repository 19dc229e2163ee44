load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

# What .cu files are written with. It brings neither Abseil nor fmt.
cuda_library(
    name = "launch",
    hdrs = [
        "bad_index.h",
        "divisor.h",
        "elements.h",
        "launch.h",
    ],
    deps = ["//kernels/core:dtype"],
)

cuda_library(
    name = "device",
    srcs = [
        "device.cc",
        "error.cc",
        "handles.cc",
        "staging.cc",
        "stream.cc",
    ],
    hdrs = [
        "device.h",
        "error.h",
        "handles.h",
        "staging.h",
    ],
    cuda_deps = [":launch"],
    deps = ["//kernels/backend:cuda_entry"],
)

cuda_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    cuda_deps = [
        ":device",
    ],
)
