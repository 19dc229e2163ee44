cc_library(
    name = "lib",
    srcs = [
        "checks.cc",
        "conv.cc",
        "expr.cc",
        "norm.cc",
        "operands.cc",
        "sampling.cc",
        "windows.cc",
    ],
    hdrs = [
        "checks.h",
        "conv.h",
        "expr.h",
        "norm.h",
        "operands.h",
        "sampling.h",
        "windows.h",
    ],
    visibility = ["//kernels/ops:__subpackages__"],
    deps = ["//kernels/ops:op"],
)
