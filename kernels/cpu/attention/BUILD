package(default_visibility = ["//:cpu_backend"])

cc_library(
    name = "attention",
    srcs = [
        "attention.cc",
        "block.cc",
        "block.h",
    ],
    hdrs = ["attention.h"],
    deps = [
        "//kernels/backend",
        "//kernels/cpu:caches",
        "//kernels/cpu:ranking",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/copy:copy_tile",
        "//kernels/cpu/matmul:gemm",
        "//kernels/cpu/matmul:gemm_matmul",
        "//kernels/cpu/program:map",
        "//kernels/cpu/rows",
        "//kernels/ir:attention",
        "//kernels/ir:composites",
        "//kernels/ir:nan_guard",
    ],
)
