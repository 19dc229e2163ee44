cc_library(
    name = "suggest",
    srcs = ["suggest.cc"],
    hdrs = ["suggest.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:fmt",
    ],
)

cc_library(
    name = "op",
    srcs = [
        "attributes.cc",
        "op.cc",
    ],
    hdrs = [
        "attributes.h",
        "op.h",
    ],
    deps = [
        ":suggest",
        "//kernels/core:network_spec",
        "//kernels/ir:builder",
    ],
)

cc_library(
    name = "families",
    srcs = [
        "checks.cc",
        "checks.h",
        "conv.cc",
        "define_op.h",
        "elementwise.cc",
        "index.cc",
        "matmul.cc",
        "norm.cc",
        "pool.cc",
        "reduce.cc",
        "shape.cc",
        "windows.cc",
        "windows.h",
    ],
    hdrs = ["families.h"],
    deps = [":op"],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":families",
        ":op",
        ":suggest",
    ],
)
