package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "plan_cache",
    srcs = ["plan_cache.cc"],
    hdrs = ["plan_cache.h"],
    deps = [
        ":lookahead",
        "//kernels/compiler:network",
        "//kernels/compiler:stage",
        "//kernels/ir:composites",
        "//kernels/runtime:request_context",
    ],
)

cc_library(
    name = "engine",
    srcs = [
        "engine.cc",
        "key_maker.cc",
        "key_maker.h",
        "run.cc",
        "run.h",
    ],
    hdrs = ["engine.h"],
    deps = [
        ":plan_cache",
        ":slices",
        ":stage_cursor",
        "//kernels/compiler:compile",
        "//kernels/compiler:schedule",
        "//kernels/compiler/passes:vmap",
        "//kernels/core:seeds",
        "//kernels/runtime:execution_slot",
        "//kernels/runtime:lru_cache",
        "//kernels/runtime:run_clock",
        "//kernels/runtime:slot_pool",
    ],
)

cc_library(
    name = "rows",
    srcs = ["rows.cc"],
    hdrs = ["rows.h"],
    deps = ["//kernels/core:tensor"],
)

cc_library(
    name = "loop",
    srcs = ["loop.cc"],
    hdrs = ["loop.h"],
    deps = [
        ":rows",
        "//kernels/compiler:stage",
        "//kernels/ir:batching_rules",
    ],
)

cc_library(
    name = "stage_cursor",
    srcs = ["stage_cursor.cc"],
    hdrs = ["stage_cursor.h"],
    deps = [
        ":loop",
        ":rows",
        "//kernels/compiler:network",
        "//kernels/compiler:schedule",
        "//kernels/compiler:stage",
    ],
)

cc_library(
    name = "slices",
    srcs = ["slices.cc"],
    hdrs = ["slices.h"],
    deps = [
        "//kernels/compiler/passes:vmap",
        "//kernels/ir:batching_rules",
    ],
)

cc_library(
    name = "lookahead",
    srcs = ["lookahead.cc"],
    hdrs = ["lookahead.h"],
    deps = ["//kernels/ir:primitive"],
)
