# The tensor library, over which MindSpore's and ONNX's ops are adapters.

package(default_visibility = [
    "//:tests",
    "//kernels/ops:__subpackages__",
])

cc_library(
    name = "expr",
    srcs = ["expr.cc"],
    hdrs = ["expr.h"],
    deps = ["//kernels/ir:builder"],
)

cc_library(
    name = "lib",
    srcs = [
        "backward.cc",
        "checks.cc",
        "conv.cc",
        "elementwise.cc",
        "index.cc",
        "norm.cc",
        "operands.cc",
        "reduce.cc",
        "resize.cc",
        "sampling.cc",
        "windows.cc",
    ],
    hdrs = [
        "backward.h",
        "checks.h",
        "conv.h",
        "elementwise.h",
        "index.h",
        "norm.h",
        "operands.h",
        "reduce.h",
        "resize.h",
        "sampling.h",
        "windows.h",
    ],
    deps = [
        ":expr",
        "//kernels/ir:composites",
        "//kernels/ops:op",
    ],
)
