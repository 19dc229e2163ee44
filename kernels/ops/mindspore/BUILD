cc_library(
    name = "families",
    srcs = [
        "conv.cc",
        "elementwise.cc",
        "index.cc",
        "matmul.cc",
        "norm.cc",
        "pool.cc",
        "reduce.cc",
        "shape.cc",
    ],
    hdrs = ["families.h"],
    visibility = ["//kernels/ops:__pkg__"],
    deps = ["//kernels/ops/lib"],
)
