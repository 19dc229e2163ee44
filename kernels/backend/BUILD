package(default_visibility = ["//:engine_users"])

cc_library(
    name = "layout",
    srcs = ["layout.cc"],
    hdrs = ["layout.h"],
    deps = ["//kernels/core:shape"],
)

cc_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    deps = [
        ":layout",
        "//kernels/core:device",
        "//kernels/ir:primitive",
    ],
)

cc_library(
    name = "backward",
    srcs = ["backward.cc"],
    hdrs = ["backward.h"],
    deps = [
        ":backend",
        "//kernels/ir:composites",
    ],
)

cc_library(
    name = "combiner",
    hdrs = ["combiner.h"],
    deps = ["//kernels/ir:primitive"],
)

cc_library(
    name = "cuda_entry",
    hdrs = ["cuda_entry.h"],
    deps = [":backend"],
)

cc_library(
    name = "cuda_families",
    hdrs = ["cuda_families.h"],
)

cc_library(
    name = "custom_call",
    hdrs = ["custom_call.h"],
    deps = [":backend"],
)

cc_library(
    name = "philox",
    hdrs = ["philox.h"],
)

cc_library(
    name = "row_problem",
    hdrs = ["row_problem.h"],
    deps = ["//kernels/core:dtype"],
)

cc_library(
    name = "rows",
    srcs = ["rows.cc"],
    hdrs = ["rows.h"],
    deps = [
        ":backend",
        ":row_problem",
        "//kernels/ir:composites",
    ],
)

cc_library(
    name = "along_axis",
    hdrs = ["along_axis.h"],
    deps = [":backend"],
)

cc_library(
    name = "sort_key",
    hdrs = ["sort_key.h"],
    deps = ["//kernels/core:dtype"],
)

cc_library(
    name = "widening",
    srcs = ["widening.cc"],
    hdrs = ["widening.h"],
    deps = [":backend"],
)

cc_library(
    name = "yield_point",
    srcs = ["yield_point.cc"],
    hdrs = ["yield_point.h"],
    deps = ["@conda//:abseil"],
)

cc_test(
    name = "layout_test",
    size = "small",
    srcs = ["layout_test.cc"],
    deps = [
        ":layout",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "recurrent_problem",
    hdrs = ["recurrent_problem.h"],
    deps = ["//kernels/ir:recurrence"],
)

cc_library(
    name = "recurrent",
    srcs = ["recurrent.cc"],
    hdrs = ["recurrent.h"],
    deps = [
        ":backend",
        ":recurrent_problem",
        "//kernels/ir:recurrent_composite",
    ],
)

# Generated CUDA kernels include it.
exports_files(
    ["row_problem.h"],
    visibility = ["//:cuda_backend"],
)

cc_library(
    name = "outdated_recording",
    hdrs = ["outdated_recording.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "special_functions_inl",
    hdrs = ["special_functions-inl.h"],
    deps = [
        "//kernels/ir:special_function",
        "@conda//:boost_math",
        "@conda//:eigen",
    ],
)

cc_library(
    name = "special_functions",
    srcs = ["special_functions.cc"],
    hdrs = ["special_functions.h"],
    deps = [
        ":backend",
        ":special_functions_inl",
    ],
)

cc_library(
    name = "linear_algebra",
    srcs = ["linear_algebra.cc"],
    hdrs = ["linear_algebra.h"],
    deps = [
        ":backend",
        "@conda//:eigen",
    ],
)
