load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = ["//:cpu_backend"])

simd_library(
    name = "recurrent",
    srcs = ["recurrent.cc"],
    hdrs = ["recurrent.h"],
    textual_hdrs = [
        "activate-inl.h",
        "gates-inl.h",
        "product-inl.h",
    ],
    deps = [
        "//kernels/backend",
        "//kernels/backend:recurrent",
        "//kernels/backend:yield_point",
        "//kernels/cpu:thread_pool",
        "//kernels/cpu/program:apply",
    ],
)
