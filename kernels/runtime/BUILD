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
    name = "interruption",
    hdrs = ["interruption.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "step_work",
    srcs = ["step_work.cc"],
    hdrs = ["step_work.h"],
    deps = [":plan"],
)

cc_library(
    name = "run_clock",
    srcs = ["run_clock.cc"],
    hdrs = ["run_clock.h"],
)

cc_library(
    name = "layout_choice",
    srcs = ["layout_choice.cc"],
    hdrs = ["layout_choice.h"],
    deps = [
        "//kernels/backend:layout",
        "//kernels/ir:graph",
    ],
)

cc_library(
    name = "rebuild",
    srcs = ["rebuild.cc"],
    hdrs = ["rebuild.h"],
    deps = [":plan"],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [
        ":interruption",
        ":layout_choice",
        ":memory_plan",
        ":plan",
        ":rebuild",
        ":step_work",
        "//kernels/ir:graph",
    ],
)

cc_library(
    name = "lru_cache",
    hdrs = ["lru_cache.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "replayer",
    srcs = ["replayer.cc"],
    hdrs = ["replayer.h"],
    deps = [
        ":lru_cache",
        ":plan",
        ":step_work",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "lane",
    srcs = ["lane.cc"],
    hdrs = ["lane.h"],
    deps = [
        ":interruption",
        ":placement",
        ":replayer",
        ":run_clock",
        ":step_work",
        "//kernels/backend:yield_point",
    ],
)

cc_library(
    name = "turns",
    srcs = ["turns.cc"],
    hdrs = ["turns.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "lane_pool",
    srcs = ["lane_pool.cc"],
    hdrs = ["lane_pool.h"],
    deps = [
        ":lane",
        ":run_clock",
        ":step_work",
        ":turns",
        "//kernels/backend:yield_point",
    ],
)

cc_library(
    name = "constant_pool",
    srcs = ["constant_pool.cc"],
    hdrs = ["constant_pool.h"],
    deps = [
        "//kernels/passes:fold",
        "//kernels/passes:simplify",
    ],
)

cc_library(
    name = "network",
    srcs = [
        "network.cc",
        "network_limits.cc",
    ],
    hdrs = [
        "network.h",
        "network_limits.h",
    ],
    deps = [
        ":constant_pool",
        ":plan",
        "//kernels/core:network_spec",
        "//kernels/ops:registry",
    ],
)

cc_library(
    name = "plan_cache",
    srcs = ["plan_cache.cc"],
    hdrs = ["plan_cache.h"],
    deps = [
        ":interruption",
        ":network",
    ],
)

cc_library(
    name = "compile_room",
    srcs = ["compile_room.cc"],
    hdrs = ["compile_room.h"],
    deps = [
        ":interruption",
        "//kernels/core:shape",
    ],
)

cc_library(
    name = "lower",
    srcs = ["lower.cc"],
    hdrs = ["lower.h"],
    deps = [
        ":compile_room",
        ":network",
        "//kernels/passes:fold",
        "//kernels/passes:rewrite",
    ],
)

cc_library(
    name = "run_options",
    srcs = ["run_options.cc"],
    hdrs = ["run_options.h"],
    deps = ["//kernels/core:network_spec"],
)

cc_library(
    name = "compile",
    srcs = ["compile.cc"],
    hdrs = ["compile.h"],
    deps = [
        ":lane_pool",
        ":lower",
        ":network",
        ":placement",
        ":run_options",
        "//kernels/passes:carry",
        "//kernels/passes:fuse_epilogues",
        "//kernels/passes:fuse_maps",
        "//kernels/passes:rewrite",
        "//kernels/passes:simplify",
        "//kernels/passes:vmap",
    ],
)

cc_library(
    name = "engine",
    srcs = ["engine.cc"],
    hdrs = ["engine.h"],
    deps = [
        ":compile",
        ":lane",
        ":lane_pool",
        ":lru_cache",
        ":plan_cache",
        ":run_clock",
        "//kernels/passes:vmap",
    ],
)

cc_test(
    name = "lane_pool_test",
    size = "small",
    srcs = ["lane_pool_test.cc"],
    deps = [
        ":lane_pool",
        ":run_clock",
        "//tests/support:status_testing",
    ],
)
