# The ops that wrap any other op: Vjp and Vmap.

cc_library(
    name = "transform",
    srcs = ["transform.cc"],
    hdrs = ["transform.h"],
    visibility = ["//kernels/compiler:__subpackages__"],
    deps = ["//kernels/ops:op"],
)

cc_library(
    name = "ops",
    srcs = [
        "nested_lowering.cc",
        "nested_lowering.h",
        "ops.cc",
    ],
    hdrs = ["ops.h"],
    visibility = ["//kernels/ops:__pkg__"],
    deps = [
        ":transform",
        "//kernels/ir:batching",
        "//kernels/ir:copy_node",
        "//kernels/ir:recurrent_composite",
        "//kernels/ops:define_op",
        "//kernels/ops:random_source",
        "//kernels/ops/lib",
    ],
)
