package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "plan_cache",
    srcs = ["plan_cache.cc"],
    hdrs = ["plan_cache.h"],
    deps = [
        "//kernels/compiler:network",
        "//kernels/runtime:request_context",
    ],
)

cc_library(
    name = "engine",
    srcs = ["engine.cc"],
    hdrs = ["engine.h"],
    deps = [
        ":plan_cache",
        "//kernels/compiler:compile",
        "//kernels/compiler/passes:vmap",
        "//kernels/runtime:execution_slot",
        "//kernels/runtime:lru_cache",
        "//kernels/runtime:run_clock",
        "//kernels/runtime:slot_pool",
    ],
)
