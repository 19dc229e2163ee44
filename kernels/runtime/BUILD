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
    name = "request_context",
    hdrs = ["request_context.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "step_work",
    srcs = ["step_work.cc"],
    hdrs = ["step_work.h"],
    deps = [
        ":plan",
        "//kernels/ir:attention",
        "//kernels/ir:composites",
        "//kernels/ir:fused_product",
        "//kernels/ir:indexing_composites",
        "//kernels/ir:recurrent_composite",
    ],
)

cc_library(
    name = "run_clock",
    srcs = ["run_clock.cc"],
    hdrs = ["run_clock.h"],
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
        "//kernels/backend:outdated_recording",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "execution_slot",
    srcs = ["execution_slot.cc"],
    hdrs = ["execution_slot.h"],
    deps = [
        ":replayer",
        ":request_context",
        ":run_clock",
        ":step_work",
        "//kernels/backend:yield_point",
    ],
)

cc_library(
    name = "fair_queuing",
    srcs = ["fair_queuing.cc"],
    hdrs = ["fair_queuing.h"],
    deps = ["//kernels/core:status"],
)

cc_library(
    name = "slot_pool",
    srcs = ["slot_pool.cc"],
    hdrs = ["slot_pool.h"],
    deps = [
        ":execution_slot",
        ":fair_queuing",
        ":run_clock",
        ":step_work",
        "//kernels/backend:yield_point",
    ],
)

cc_test(
    name = "slot_pool_test",
    size = "small",
    srcs = ["slot_pool_test.cc"],
    deps = [
        ":run_clock",
        ":slot_pool",
        "//tests/support:status_testing",
    ],
)
