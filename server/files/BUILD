package(default_visibility = [
    "//:tests",
    "//server:__subpackages__",
])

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
