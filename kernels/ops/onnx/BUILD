cc_library(
    name = "dtypes",
    hdrs = ["dtypes.h"],
    visibility = [
        "//server/import:__subpackages__",
        "//tests/parser_fuzz:__pkg__",
    ],
    deps = ["//kernels/ops:op"],
)

cc_library(
    name = "families",
    srcs = [
        "activation.cc",
        "arithmetic.cc",
        "bitwise.cc",
        "blocks.cc",
        "boxes.cc",
        "control_flow.cc",
        "conv.cc",
        "copy.cc",
        "families.cc",
        "generator.cc",
        "grid_sample.cc",
        "index.cc",
        "logic.cc",
        "matmul.cc",
        "ngrams.cc",
        "norm.cc",
        "pool.cc",
        "quantize.cc",
        "quantized.cc",
        "random.cc",
        "recurrent.cc",
        "reduce.cc",
        "resize.cc",
        "roi_pool.cc",
        "rotary.cc",
        "search.cc",
        "sequence.cc",
        "shape.cc",
        "signal.cc",
        "sliding.cc",
        "stash_type.h",
        "unpool.cc",
    ],
    hdrs = [
        "conv.h",
        "families.h",
        "matmul.h",
        "pool.h",
        "quantized.h",
        "sliding.h",
    ],
    visibility = [
        "//kernels/ops:__pkg__",
        "//kernels/ops/microsoft:__pkg__",
    ],
    deps = [
        ":dtypes",
        ":loop_attrs",
        ":packed_sequence",
        ":recurrent_rules",
        "//kernels/ir:composites",
        "//kernels/ops:define_op",
        "//kernels/ops:random_source",
        "//kernels/ops/lib",
    ],
)

cc_library(
    name = "loop_attrs",
    hdrs = ["loop_attrs.h"],
    visibility = ["//kernels/compiler:__pkg__"],
    deps = [
        ":dtypes",
        "//kernels/ir:primitive",
    ],
)

cc_library(
    name = "recurrent_rules",
    srcs = ["recurrent_rules.cc"],
    hdrs = ["recurrent_rules.h"],
    visibility = ["//kernels/ops/microsoft:__pkg__"],
    deps = [
        "//kernels/ops:define_op",
        "//kernels/ops/lib",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "packed_sequence",
    hdrs = ["packed_sequence.h"],
    visibility = ["//server/import:__subpackages__"],
    deps = ["//kernels/core:shape"],
)
