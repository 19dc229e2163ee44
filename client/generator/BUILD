# Writes opserve/ops.h from the ops' schema. It is the one part of client/ that sees the ops.

cc_binary(
    name = "generator",
    srcs = ["generator.cc"],
    deps = ["//kernels/ops:registry"],
)

genrule(
    name = "ops_header",
    # As one of `tools`, it would compile every op a second time.
    srcs = [":generator"],
    outs = ["include/opserve/ops.h"],
    cmd = "$(location :generator) >$@",
    visibility = ["//deploy:__pkg__"],
)

cc_library(
    name = "ops",
    hdrs = [":ops_header"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = ["//client"],
)
