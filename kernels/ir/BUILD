package(default_visibility = ["//:engine_users"])

# .cu files include these, so they bring neither Abseil nor fmt.
cc_library(
    name = "opcode",
    hdrs = [
        "opcode.h",
        "scalar_functions.h",
    ],
    deps = ["//kernels/core:dtype"],
)

cc_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    deps = [
        ":opcode",
        "@conda//:abseil",
        "@conda//:fmt",
    ],
)

cc_library(
    name = "key",
    hdrs = ["key.h"],
    deps = ["//kernels/core:shape"],
)

cc_library(
    name = "composites",
    srcs = ["composites.cc"],
    hdrs = ["composites.h"],
    deps = [
        ":attention",
        ":attributes",
        ":fused_product",
        ":primitive",
        ":recurrent_composite",
    ],
)

cc_library(
    name = "primitive",
    srcs = ["primitive.cc"],
    hdrs = ["primitive.h"],
    deps = [
        ":key",
        ":program",
        ":special_function",
        "//kernels/core:tensor",
    ],
)

cc_library(
    name = "graph",
    srcs = ["graph.cc"],
    hdrs = ["graph.h"],
    deps = [":primitive"],
)

cc_library(
    name = "builder",
    srcs = ["builder.cc"],
    hdrs = ["builder.h"],
    deps = [":graph"],
)

cc_library(
    name = "attention",
    srcs = ["attention.cc"],
    hdrs = ["attention.h"],
    deps = [
        ":attributes",
        ":builder",
    ],
)

cc_library(
    name = "filter_summary",
    hdrs = ["filter_summary.h"],
)

cc_library(
    name = "batching_rules",
    srcs = ["batching_rules.cc"],
    hdrs = ["batching_rules.h"],
    deps = [":builder"],
)

cc_library(
    name = "copy_node",
    hdrs = ["copy_node.h"],
    deps = [":builder"],
)

cc_library(
    name = "batching",
    srcs = ["batching.cc"],
    hdrs = ["batching.h"],
    deps = [
        ":batching_rules",
        ":copy_node",
        ":recurrent_composite",
    ],
)

cc_library(
    name = "recurrence",
    hdrs = ["recurrence.h"],
    deps = [":opcode"],
)

cc_library(
    name = "recurrent_composite",
    srcs = ["recurrent_composite.cc"],
    hdrs = ["recurrent_composite.h"],
    deps = [
        ":primitive",
        ":recurrence",
    ],
)

cc_library(
    name = "attributes",
    hdrs = ["attributes.h"],
    deps = [":primitive"],
)

cc_library(
    name = "fused_product",
    srcs = ["fused_product.cc"],
    hdrs = ["fused_product.h"],
    deps = [
        ":attributes",
        ":builder",
    ],
)

# Generated CUDA kernels include them.
exports_files(
    [
        "opcode.h",
        "scalar_functions.h",
    ],
    visibility = ["//:cuda_backend"],
)

cc_library(
    name = "nan_guard",
    srcs = ["nan_guard.cc"],
    hdrs = ["nan_guard.h"],
    deps = [":program"],
)

cc_library(
    name = "special_function",
    hdrs = ["special_function.h"],
)

cc_library(
    name = "indexing_composites",
    hdrs = ["indexing_composites.h"],
    deps = [":attributes"],
)
