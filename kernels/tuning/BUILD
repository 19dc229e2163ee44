# Chooses a precision for each product of a network.

package(default_visibility = ["//:tests"])

cc_library(
    name = "layers",
    srcs = ["layers.cc"],
    hdrs = ["layers.h"],
    deps = [
        "//kernels/compiler:network",
        "//kernels/diagnosis:difference",
        "//kernels/diagnosis:subgraph",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "scales",
    srcs = ["scales.cc"],
    hdrs = ["scales.h"],
    deps = [":layers"],
)

cc_library(
    name = "conversion",
    srcs = ["conversion.cc"],
    hdrs = ["conversion.h"],
    deps = [
        ":samples",
        ":scales",
    ],
)

cc_library(
    name = "retreat",
    srcs = ["retreat.cc"],
    hdrs = ["retreat.h"],
    deps = [":scales"],
)

cc_library(
    name = "samples",
    srcs = ["samples.cc"],
    hdrs = ["samples.h"],
    deps = [
        "//kernels/core:network_spec",
        "//kernels/diagnosis:difference",
    ],
)

cc_library(
    name = "candidates",
    srcs = ["candidates.cc"],
    hdrs = ["candidates.h"],
    deps = [
        ":conversion",
        ":retreat",
        ":samples",
        "//kernels/diagnosis:subgraph",
        "//kernels/engine",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "tune",
    srcs = ["tune.cc"],
    hdrs = ["tune.h"],
    visibility = ["//:runtime_users"],
    deps = [":candidates"],
)
