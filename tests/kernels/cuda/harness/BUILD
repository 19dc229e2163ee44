# Runs CUDA kernels and their host code with no GPU or driver.

load("//tests/kernels/cuda:defs.bzl", "cuda_kernel_test")
load("//tools:cuda.bzl", "NEEDS_CUDA", "embedded_headers")

cc_library(
    name = "harness",
    testonly = True,
    srcs = [
        "emulator.cc",
        "fake_device.cc",
        "fake_memory.cc",
        "fake_state.h",
        "fake_streams.cc",
        "faults.cc",
    ],
    hdrs = [
        "emulator.h",
        "fake_runtime.h",
    ],
    # It reports its stack switches and its memory to the sanitizers itself.
    copts = [
        "-O2",
        "-fno-sanitize=all",
    ],
    target_compatible_with = NEEDS_CUDA,
    visibility = ["//:cuda_backend"],
    deps = [
        "@conda//:boost_context",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

cc_library(
    name = "steering",
    testonly = True,
    hdrs = ["steering.h"],
    visibility = ["//:tests"],
    deps = ["@conda//:gtest"],
)

cuda_kernel_test(
    name = "planted_bugs_test",
    size = "small",
    srcs = ["planted_bugs_test.cc"],
    copts = ["-Wno-unknown-pragmas"],
    deps = [
        "//kernels/cuda:device_on_host",
        "@conda//:gtest",
    ],
)

embedded_headers(
    name = "generated_headers",
    srcs = [
        "emulator.h",
        "fake_runtime.h",
        "generated_prelude.h",
    ],
    visibility = ["//tests/kernels/cuda/doubles:__pkg__"],
)
