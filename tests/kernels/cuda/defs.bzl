"""Tests of CUDA kernels on the host harness."""

load("//tools:cuda.bzl", "NEEDS_CUDA")

def cuda_kernel_test(name, size = "medium", data = [], env = {}, **kwargs):
    """A cc_test, and NAME_reversed, which runs it with blocks, warps and lanes last to first."""
    native.cc_test(name = name, size = size, data = data, env = env, **kwargs)
    native.sh_test(
        name = name + "_reversed",
        size = size,
        srcs = [name],
        data = data,
        env = env | {"EMU_REVERSE": "1"},
        target_compatible_with = NEEDS_CUDA,
    )

def portable_kernel_test(name, srcs, deps = []):
    """A cuda_kernel_test that needs nothing of the harness, so that NAME_cases can run on a GPU."""
    native.cc_library(
        name = name + "_cases",
        srcs = srcs,
        deps = deps + ["//tests/kernels/cuda:fixture_interface", "//tests/support:graph_testing"],
        visibility = ["//tests/kernels/cuda:__pkg__"],
        alwayslink = True,
    )
    cuda_kernel_test(name = name, deps = [name + "_cases", "//tests/kernels/cuda:backend_fixture"])
