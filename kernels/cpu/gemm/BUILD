load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = ["//:cpu_backend"])

cc_library(
    name = "product_tile",
    textual_hdrs = [
        "output-inl.h",
        "product_tile-inl.h",
    ],
    deps = [
        "//kernels/cpu:activation",
        "//kernels/cpu:epilogue_args",
        "//kernels/cpu:simd",
    ],
)

simd_library(
    name = "gemm",
    srcs = [
        "blocking.cc",
        "blocking.h",
        "gemm.cc",
        "operands.cc",
    ],
    hdrs = [
        "gemm.h",
        "operands.h",
    ],
    deps = [
        ":product_tile",
        "//kernels/backend",
        "//kernels/backend:yield_point",
        "//kernels/cpu:caches",
        "//kernels/cpu:copy_tile",
        "//kernels/cpu:thread_pool",
    ],
)
