# The models of a repository, served over the Open Inference Protocol by any transport.

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

package(default_visibility = ["//server:above_errors"])

cc_library(
    name = "errors",
    hdrs = ["errors.h"],
    visibility = PUBLIC,
    deps = ["//kernels/core:status"],
)
