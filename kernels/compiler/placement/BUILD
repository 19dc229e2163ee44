package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "layout_choice",
    srcs = ["layout_choice.cc"],
    hdrs = ["layout_choice.h"],
    deps = [
        "//kernels/backend:layout",
        "//kernels/ir:builder",
        "//kernels/ir:graph",
    ],
)

cc_library(
    name = "rebuild",
    srcs = ["rebuild.cc"],
    hdrs = ["rebuild.h"],
    deps = ["//kernels/runtime:plan"],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [
        ":kernel_cache",
        ":layout_choice",
        ":rebuild",
        "//kernels/compiler/memory_plan",
        "//kernels/ir:composites",
        "//kernels/ir:fused_product",
        "//kernels/ir:graph",
        "//kernels/runtime:plan",
        "//kernels/runtime:request_context",
        "//kernels/runtime:step_work",
    ],
)

cc_library(
    name = "kernel_cache",
    srcs = ["kernel_cache.cc"],
    hdrs = ["kernel_cache.h"],
    deps = ["//kernels/backend"],
)
