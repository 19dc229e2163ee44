load("//kernels/cpu:simd.bzl", "simd_library")

package(default_visibility = ["//:cpu_backend"])

simd_library(
    name = "random_bits",
    srcs = ["random_bits.cc"],
    hdrs = ["random_bits.h"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:philox",
        "//kernels/cpu:thread_pool",
    ],
)
