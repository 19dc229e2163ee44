cc_library(
    name = "op",
    srcs = [
        "attributes.cc",
        "op.cc",
        "schema.cc",
    ],
    hdrs = [
        "attributes.h",
        "op.h",
        "schema.h",
    ],
    visibility = [
        "//kernels/ops:__subpackages__",
        "//kernels/plugin:__pkg__",
    ],
    deps = [
        "//kernels/core:network_spec",
        "//kernels/core:suggest",
        "//kernels/ir:builder",
    ],
)

cc_library(
    name = "define_op",
    srcs = ["define_op.cc"],
    hdrs = ["define_op.h"],
    visibility = ["//kernels/ops:__subpackages__"],
    deps = [
        ":op",
        "//kernels/ops/lib:expr",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    visibility = ["//:runtime_users"],
    deps = [
        ":op",
        "//kernels/core:suggest",
        "//kernels/ops/microsoft:families",
        "//kernels/ops/mindspore:families",
        "//kernels/ops/onnx:families",
        "//kernels/ops/transform:ops",
    ],
)

cc_library(
    name = "random_source",
    hdrs = ["random_source.h"],
    visibility = [
        "//:tests",
        "//kernels/compiler:__subpackages__",
        "//kernels/ops:__subpackages__",
    ],
    deps = [":op"],
)
