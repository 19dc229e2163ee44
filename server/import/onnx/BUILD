package(default_visibility = ["//server:above_import_onnx"])

cc_library(
    name = "import",
    srcs = [
        "attention_errata.cc",
        "attention_errata.h",
        "function_ops.cc",
        "function_ops.h",
        "import.cc",
        "model_file.cc",
        "model_file.h",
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
    deps = [
        "//kernels/core:network_spec",
        "//kernels/ops:registry",
        "//kernels/ops/onnx:dtypes",
        "//proto/wire:parsed_size",
        "//server/files:byte_source",
        "@conda//:onnx",
        "@conda//:protobuf",
    ],
)
