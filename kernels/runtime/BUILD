package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "plan",
    hdrs = [
        "counters.h",
        "plan.h",
    ],
    deps = ["//kernels/backend"],
)

cc_library(
    name = "memory_plan",
    srcs = ["memory_plan.cc"],
    hdrs = ["memory_plan.h"],
    deps = [":plan"],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [
        ":memory_plan",
        ":plan",
        "//kernels/ir:graph",
    ],
)

cc_library(
    name = "lru_cache",
    hdrs = ["lru_cache.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "lane",
    srcs = ["lane.cc"],
    hdrs = [
        "interruption.h",
        "lane.h",
    ],
    deps = [
        ":lru_cache",
        ":placement",
    ],
)
