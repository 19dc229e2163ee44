load("//tools:cuda.bzl", "cuda_library")

package(default_visibility = ["//:cuda_backend"])

# What .cu files are written with. It brings neither Abseil nor fmt.
cuda_library(
    name = "launch",
    hdrs = [
        "bad_index.h",
        "divisor.h",
        "elements.h",
        "intrinsics.h",
        "launch.h",
    ],
    deps = ["//kernels/core:dtype"],
)

cuda_library(
    name = "walk",
    srcs = ["walk.cc"],
    hdrs = [
        "places.h",
        "walk.h",
    ],
    cuda_deps = [":launch"],
    deps = ["//kernels/backend:layout"],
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
    deps = [
        "//kernels/backend:cuda_entry",
        "//kernels/backend:outdated_recording",
        "//kernels/backend:recurrent",
    ],
)

cuda_library(
    name = "candidates",
    srcs = ["candidates.cc"],
    hdrs = [
        "batch_split.h",
        "candidates.h",
    ],
    cuda_deps = [":device"],
    deps = ["@conda//:spdlog"],
)

cuda_library(
    name = "kernel_library",
    srcs = [
        "families.cc",
        "kernel_library.cc",
    ],
    hdrs = [
        "families.h",
        "kernel_library.h",
    ],
    cuda_deps = [
        "//kernels/cuda/attention:prepare",
        "//kernels/cuda/generated:generator",
        ":device",
        "//kernels/cuda/conv:prepare",
        "//kernels/cuda/copy:prepare",
        "//kernels/cuda/matmul:prepare",
        "//kernels/cuda/ordered:prepare",
        "//kernels/cuda/pool:prepare",
        "//kernels/cuda/program:prepare",
        "//kernels/cuda/random:prepare",
        "//kernels/cuda/special:prepare",
        "//kernels/cuda/recurrent:prepare",
        "//kernels/cuda/rows:prepare",
    ],
    deps = [
        "//kernels/backend:cuda_families",
        "//kernels/ir:recurrent_composite",
    ],
)

cuda_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    cuda_deps = [":kernel_library"],
    deps = [
        "//kernels/backend:custom_call",
        "//kernels/backend:widening",
    ],
)

cuda_library(
    name = "entry",
    srcs = ["entry.cc"],
    cuda_deps = [
        ":backend",
        "//kernels/cuda/self_check:self_check",
    ],
)

# A sanitizer's functions are in the program that loads the library.
LINKOPTS = ["-Wl,--version-script=$(location exports.lds)"] + select({
    "//tools:sanitized": [],
    "//conditions:default": ["-Wl,--no-undefined"],
})

cc_binary(
    name = "libopserve_cuda.so",
    linkopts = LINKOPTS,
    linkshared = True,
    target_compatible_with = select({
        "//tools:sanitized": ["@platforms//:incompatible"],
        "//conditions:default": [],
    }),
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        ":entry",
    ],
)

cc_binary(
    name = "libopserve_cuda_on_host.so",
    testonly = True,
    linkopts = LINKOPTS,
    linkshared = True,
    visibility = ["//:tests"],
    deps = [
        "exports.lds",
        ":entry_on_host",
    ],
)

filegroup(
    name = "device_headers",
    srcs = [
        "divisor.h",
        "elements.h",
        "intrinsics.h",
        "places.h",
        "walk.h",
    ],
)
