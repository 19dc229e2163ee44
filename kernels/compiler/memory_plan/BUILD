package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "memory_plan",
    srcs = ["memory_plan.cc"],
    hdrs = ["memory_plan.h"],
    deps = ["//kernels/runtime:plan"],
)
