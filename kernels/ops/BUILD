cc_library(
    name = "op",
    srcs = [
        "attributes.cc",
        "checks.cc",
        "signature.cc",
    ],
    hdrs = [
        "attributes.h",
        "checks.h",
        "op.h",
        "signature.h",
    ],
    visibility = [
        "//kernels/ops/onnx:__pkg__",
        "//kernels/plugin:__pkg__",
    ],
    deps = [
        "//kernels/core:network_spec",
        "//kernels/core:suggest",
        "//kernels/ir:builder",
    ],
)

cc_library(
    name = "layers",
    srcs = [
        "convolution.cc",
        "normalization.cc",
        "windows.cc",
    ],
    hdrs = [
        "convolution.h",
        "normalization.h",
        "windows.h",
    ],
    visibility = ["//kernels/ops/onnx:__pkg__"],
    deps = [":op"],
)

cc_library(
    name = "families",
    srcs = [
        "conv.cc",
        "define_op.h",
        "elementwise.cc",
        "index.cc",
        "matmul.cc",
        "norm.cc",
        "pool.cc",
        "reduce.cc",
        "shape.cc",
    ],
    hdrs = ["families.h"],
    deps = [
        ":layers",
        ":op",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":families",
        ":op",
        "//kernels/core:suggest",
        "//kernels/ops/onnx:families",
    ],
)
