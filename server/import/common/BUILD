package(default_visibility = ["//server:above_import_common"])

cc_library(
    name = "common",
    srcs = [
        "extents.cc",
        "message_reader.cc",
        "network_writer.cc",
        "refusals.cc",
    ],
    hdrs = [
        "extents.h",
        "message_reader.h",
        "network_writer.h",
        "refusals.h",
        "source.h",
    ],
    deps = [
        "//kernels/core:network_spec",
        "//kernels/ops:registry",
        "//proto/wire:parsed_size",
        "//server/files:byte_source",
        "@conda//:protobuf",
    ],
)
