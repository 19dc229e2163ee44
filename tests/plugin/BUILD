package(default_testonly = True)

cc_binary(
    name = "wrong_max_pool.so",
    srcs = ["wrong_max_pool.c"],
    linkshared = True,
    visibility = ["//:tests"],
    deps = ["//kernels/plugin/examples:sources"],
)
