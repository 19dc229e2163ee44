package(default_visibility = ["//visibility:private"])

cc_library(
    name = "cpu_test",
    testonly = True,
    hdrs = ["cpu_test.h"],
    visibility = ["//:tests"],
    deps = [
        "//kernels/cpu:backend",
        "//kernels/cpu:targets",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "thread_pool_test",
    size = "small",
    srcs = ["thread_pool_test.cc"],
    deps = [
        "//kernels/cpu:thread_pool",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "random_cases",
    testonly = True,
    srcs = ["random_cases.cc"],
    hdrs = ["random_cases.h"],
    visibility = ["//:tests"],
    deps = ["//tests/support:graph_testing"],
)

cc_library(
    name = "shared_cases",
    testonly = True,
    srcs = [
        "scalar_cases.cc",
        "shared_cases.cc",
    ],
    hdrs = [
        "scalar_cases.h",
        "shared_cases.h",
    ],
    visibility = ["//:tests"],
    deps = [":random_cases"],
)

cc_library(
    name = "row_cases",
    testonly = True,
    srcs = ["row_cases.cc"],
    hdrs = ["row_cases.h"],
    visibility = ["//:tests"],
    deps = [
        ":random_cases",
        "//kernels/ops/lib",
        "//kernels/reference",
        "//tests/support:awkward_values",
        "//tests/support:status_testing",
    ],
)

cc_library(
    name = "backward_cases",
    testonly = True,
    srcs = ["backward_cases.cc"],
    hdrs = ["backward_cases.h"],
    visibility = ["//:tests"],
    deps = [
        ":random_cases",
        "//kernels/ops/lib",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "backward_test",
    size = "medium",
    srcs = ["backward_test.cc"],
    deps = [
        ":backward_cases",
        ":cpu_test",
        "//kernels/ops/lib",
        "//kernels/reference",
        "//kernels/runtime:step_work",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "rows_test",
    size = "medium",
    srcs = ["rows_test.cc"],
    deps = [
        ":cpu_test",
        ":row_cases",
        "//kernels/ops/lib",
        "//tests/support:awkward_values",
        "//tests/support:graph_testing",
    ],
)

cc_test(
    name = "reference_test",
    size = "small",
    srcs = ["reference_test.cc"],
    deps = [
        ":random_cases",
        ":shared_cases",
        "//kernels/compiler/passes:vmap",
        "//kernels/reference",
    ],
)

[cc_test(
    name = name,
    size = "medium",
    srcs = [name + ".cc"],
    deps = [
        ":cpu_test",
        ":random_cases",
        ":shared_cases",
        "//kernels/ir:composites",
        "//kernels/ops/lib",
        "//tests/support:awkward_values",
        "//tests/support:status_testing",
    ],
) for name in [
    "map_test",
    "matmul_test",
    "move_test",
    "ordered_test",
    "pool_test",
    "reduce_test",
]]

cc_library(
    name = "recurrent_cases",
    testonly = True,
    srcs = ["recurrent_cases.cc"],
    hdrs = ["recurrent_cases.h"],
    visibility = ["//:tests"],
    deps = [
        ":random_cases",
        "//kernels/ir:recurrent_composite",
        "//kernels/ops/lib",
        "//kernels/reference",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "recurrent_test",
    size = "medium",
    srcs = ["recurrent_test.cc"],
    deps = [
        ":cpu_test",
        ":recurrent_cases",
        "//kernels/backend:yield_point",
        "//kernels/ir:recurrent_composite",
        "//kernels/reference",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "precision_test",
    size = "medium",
    srcs = ["precision_test.cc"],
    deps = [
        ":cpu_test",
        ":random_cases",
        "//kernels/ir:fused_product",
        "//kernels/ops/lib",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "indexing_test",
    size = "small",
    srcs = ["indexing_test.cc"],
    deps = [
        ":cpu_test",
        ":random_cases",
        "//kernels/compiler/passes:merge_gathers",
        "//kernels/ir:indexing_composites",
        "//kernels/ops/lib",
        "//tests/support:awkward_values",
        "//tests/support:graph_testing",
    ],
)
