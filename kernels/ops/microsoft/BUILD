cc_library(
    name = "families",
    srcs = [
        "activation.cc",
        "attention.cc",
        "attention.h",
        "block_quantized.cc",
        "decoder.cc",
        "families.cc",
        "norm.cc",
        "products.cc",
        "qlinear.cc",
        "quantized_products.cc",
        "recurrent.cc",
    ],
    hdrs = ["families.h"],
    visibility = ["//kernels/ops:__pkg__"],
    deps = [
        "//kernels/ops:define_op",
        "//kernels/ops/lib",
        "//kernels/ops/onnx:families",
        "//kernels/ops/onnx:recurrent_rules",
    ],
)
