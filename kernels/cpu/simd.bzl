"""The rule for libraries that Highway compiles once per instruction set."""

def simd_library(name, srcs, deps = [], textual_hdrs = [], **kwargs):
    """A cc_library whose sources may include themselves, as <hwy/foreach_target.h> does."""
    native.cc_library(
        name = name,
        srcs = srcs,
        textual_hdrs = textual_hdrs + [src for src in srcs if src.endswith(".cc")],
        deps = deps + ["//kernels/cpu:simd"],
        **kwargs
    )
