# `opserve fuzz`: random calls of one op, against the reference.

package(default_visibility = [
    "//:tests",
    "//bench:__pkg__",
    "//client/cli:__pkg__",
])

cc_library(
    name = "choices",
    srcs = ["choices.cc"],
    hdrs = ["choices.h"],
)

cc_library(
    name = "recipes",
    srcs = [
        "arithmetic_recipes.cc",
        "axes_recipe.cc",
        "draft.cc",
        "fused_recipes.cc",
        "matrix_recipes.cc",
        "recipes.cc",
        "recurrent_recipes.cc",
        "shape_recipes.cc",
        "signal_recipes.cc",
        "values.cc",
        "window_recipes.cc",
    ],
    hdrs = [
        "draft.h",
        "recipes.h",
        "values.h",
    ],
    deps = [
        ":choices",
        "//client/cli:json_attr",
        "//client/lib:values",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "fuzz",
    srcs = [
        "fuzzer.cc",
        "trial.cc",
    ],
    hdrs = [
        "fuzzer.h",
        "trial.h",
    ],
    deps = [
        ":recipes",
        "//client",
        "//client/lib:values",
        "//kernels/core:kernel_labels",
    ],
)

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = [
        ":fuzz",
        "//client/cli:context",
        "//client/lib:values",
        "//client/workload:writer",
        "//kernels/core:kernel_labels",
        "@conda//:json",
    ],
)
