package(default_visibility = ["//server:above_files"])

cc_library(
    name = "descriptor",
    hdrs = ["descriptor.h"],
)

cc_library(
    name = "byte_source",
    srcs = ["byte_source.cc"],
    hdrs = ["byte_source.h"],
    deps = [
        ":descriptor",
        "//kernels/core:status",
    ],
)

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

cc_library(
    name = "text_file",
    srcs = ["text_file.cc"],
    hdrs = ["text_file.h"],
    deps = ["//kernels/core:status"],
)
