# Stand-ins for the calls of cuDNN, cuBLASLt and NVRTC that need a GPU.

load("@conda//:defs.bzl", "PREFIX")
load("@cuda//:defs.bzl", "CUDA_HOME")
load("//tools:cuda.bzl", "NEEDS_CUDA")

package(
    default_testonly = True,
    default_visibility = ["//:cuda_backend"],
)

cc_library(
    name = "device_values",
    srcs = ["device_values.cc"],
    hdrs = ["device_values.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//kernels/core:shape",
        "//tests/kernels/cuda/harness",
    ],
)

# Written from the H100's published figures.
genrule(
    name = "h100",
    srcs = ["h100.json"],
    outs = ["h100.inc"],
    cmd = """{ echo 'R"json('; cat $<; echo ')json"'; } >$@""",
    visibility = ["//visibility:private"],
)

cc_library(
    name = "cudnn",
    srcs = [
        "cudnn_double.cc",
        "h100.inc",
    ],
    linkopts = ["-Wl,--wrap=cudnn" + name for name in [
        "BackendDestroyDescriptor",
        "BackendExecute",
        "BackendFinalize",
        "BackendGetAttribute",
        "BackendSetAttribute",
        "Create",
        "Destroy",
        "SetStream",
    ]],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        ":device_values",
        "//kernels/cuda/conv:cudnn_common",
        "@conda//:json",
        "@cuda//:cudnn",
    ],
    alwayslink = True,
)

cc_library(
    name = "cublas_lt",
    srcs = ["cublas_lt_double.cc"],
    linkopts = ["-Wl,--wrap=cublasLt" + name for name in [
        "Create",
        "Destroy",
        "Matmul",
        "MatmulAlgoGetHeuristic",
    ]],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        ":device_values",
        "//tests/kernels/cuda/harness",
        "@cuda//:cublas_lt",
    ],
    alwayslink = True,
)

cc_library(
    name = "nvrtc",
    srcs = [
        "nvrtc_double.cc",
        "//tests/kernels/cuda/harness:generated_headers",
    ],
    linkopts = ["-Wl,--wrap=dlsym"],
    local_defines = [
        'OPSERVE_CUDA_INCLUDE=\\"%s/include\\"' % CUDA_HOME,
        'OPSERVE_HOST_COMPILER=\\"%s/bin/x86_64-conda-linux-gnu-g++\\"' % PREFIX,
    ],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//kernels/core:status",
        "//tests/kernels/cuda/harness",
    ],
    alwayslink = True,
)
