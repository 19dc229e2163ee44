cc_library(
    name = "families",
    srcs = [
        "activation.cc",
        "families.cc",
    ],
    hdrs = ["families.h"],
    visibility = ["//kernels/ops:__pkg__"],
    deps = [
        "//kernels/ops:define_op",
        "//kernels/ops/lib",
    ],
)
