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
        "deform.cc",
        "einsum.cc",
        "elementwise.cc",
        "gradient.cc",
        "gradient_of_composites.cc",
        "gradient_of_maps.cc",
        "gradient_rules.cc",
        "gradient_rules.h",
        "index.cc",
        "norm.cc",
        "operands.cc",
        "pad.cc",
        "range.cc",
        "reduce.cc",
        "resize.cc",
        "sampling.cc",
        "scan.cc",
        "search.cc",
        "shape.cc",
        "windows.cc",
    ],
    hdrs = [
        "backward.h",
        "checks.h",
        "conv.h",
        "deform.h",
        "einsum.h",
        "elementwise.h",
        "gradient.h",
        "index.h",
        "norm.h",
        "operands.h",
        "pad.h",
        "range.h",
        "reduce.h",
        "resize.h",
        "sampling.h",
        "scan.h",
        "search.h",
        "shape.h",
        "windows.h",
    ],
    deps = [
        ":expr",
        "//kernels/ir:composites",
        "//kernels/ir:copy_node",
        "//kernels/ops:op",
    ],
)
