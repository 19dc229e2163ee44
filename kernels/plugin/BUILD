# Kernels and ops from shared libraries.

# All that a plugin needs.
cc_library(
    name = "header",
    hdrs = ["include/opserve/plugin.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
    deps = ["@conda//:dlpack"],
)

exports_files(
    ["include/opserve/plugin.h"],
    visibility = ["//kernels/plugin/examples:__pkg__"],
)

cc_library(
    name = "crash_report",
    srcs = ["crash_report.cc"],
    hdrs = ["crash_report.h"],
    visibility = ["//:backend_users"],
    deps = ["@conda//:fmt"],
)

cc_library(
    name = "loader",
    srcs = [
        "call.cc",
        "checked_run.cc",
        "checked_run.h",
        "declaration.cc",
        "declaration.h",
        "kernel_set.cc",
        "loader.cc",
        "ops.cc",
        "ops.h",
    ],
    hdrs = [
        "call.h",
        "kernel_set.h",
        "loader.h",
    ],
    linkopts = ["-ldl"],
    visibility = ["//:backend_users"],
    deps = [
        ":crash_report",
        ":header",
        "//kernels/backend:custom_call",
        "//kernels/core:kernel_labels",
        "//kernels/ops:op",
        "//kernels/ops:registry",
        "@conda//:json",
    ],
)
