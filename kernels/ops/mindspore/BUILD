cc_library(
    name = "families",
    srcs = [
        "conv.cc",
        "elementwise.cc",
        "families.cc",
        "image_attrs.cc",
        "image_attrs.h",
        "index.cc",
        "matmul.cc",
        "norm.cc",
        "pool.cc",
        "reduce.cc",
        "resize.cc",
        "shape.cc",
    ],
    hdrs = ["families.h"],
    visibility = ["//kernels/ops:__pkg__"],
    deps = [
        "//kernels/ops:define_op",
        "//kernels/ops/lib",
    ],
)
