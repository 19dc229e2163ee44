package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "memory_plan",
    srcs = ["memory_plan.cc"],
    hdrs = ["memory_plan.h"],
    deps = [
        ":packing",
        "//kernels/runtime:plan",
    ],
)

cc_library(
    name = "packing",
    srcs = ["packing.cc"],
    hdrs = ["packing.h"],
    deps = ["//kernels/core:status"],
)

cc_test(
    name = "packing_test",
    size = "small",
    srcs = ["packing_test.cc"],
    deps = [
        ":packing",
        "//tests/support:status_testing",
    ],
)
