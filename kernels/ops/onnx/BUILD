cc_library(
    name = "define_op",
    srcs = [
        "define_op.cc",
        "expr.cc",
        "operands.cc",
    ],
    hdrs = [
        "define_op.h",
        "expr.h",
        "operands.h",
    ],
    deps = ["//kernels/ops:op"],
)

cc_library(
    name = "families",
    srcs = [
        "activation.cc",
        "arithmetic.cc",
        "copy.cc",
        "families.cc",
        "generator.cc",
        "index.cc",
        "logic.cc",
        "reduce.cc",
        "search.cc",
        "shape.cc",
    ],
    hdrs = ["families.h"],
    visibility = ["//kernels/ops:__pkg__"],
    deps = [":define_op"],
)
