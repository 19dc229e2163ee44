load("@conda//:defs.bzl", "PREFIX")
load("@cuda//:defs.bzl", "CUDA_HOME")
load("//tools:cuda.bzl", "NEEDS_CUDA")

package(default_visibility = ["//:tests"])

cc_binary(
    name = "max_pool.so",
    srcs = ["max_pool.c"],
    linkshared = True,
    deps = ["//kernels/plugin:header"],
)

cc_binary(
    name = "min_max.so",
    srcs = ["min_max.c"],
    linkshared = True,
    deps = ["//kernels/plugin:header"],
)

# As its author would build it, with nothing of the project's but the header.
genrule(
    name = "swish",
    srcs = [
        "swish.cu",
        "//kernels/plugin:include/opserve/plugin.h",
    ],
    outs = ["swish.so"],
    cmd = " ".join([
        "%s/bin/nvcc -ccbin=%s/bin/x86_64-conda-linux-gnu-g++" % (CUDA_HOME, PREFIX),
        "-O2 -shared -Xcompiler -fPIC -Ikernels/plugin/include -isystem=%s/include" % PREFIX,
        "$(location swish.cu) -o $@",
    ]),
    target_compatible_with = NEEDS_CUDA,
)

# For test plugins that build on the examples.
cc_library(
    name = "sources",
    testonly = True,
    textual_hdrs = [
        "max_pool.c",
        "swish.cu",
    ],
    deps = ["//kernels/plugin:header"],
)
