cc_library(
    name = "import",
    srcs = [
        "function_ops.cc",
        "function_ops.h",
        "import.cc",
        "network_writer.cc",
        "network_writer.h",
        "node.cc",
        "node.h",
        "refusals.cc",
        "refusals.h",
        "rewrites.cc",
        "rewrites.h",
        "tensors.cc",
        "tensors.h",
        "translator.cc",
        "translator.h",
    ],
    hdrs = [
        "import.h",
        "source.h",
    ],
    visibility = [
        "//server/rpc:__pkg__",
        "//tests/onnx:__pkg__",
    ],
    deps = [
        "//kernels/core:network_spec",
        "//kernels/ops:registry",
        "@conda//:onnx",
        "@conda//:protobuf",
    ],
)
