cc_binary(
    name = "max_pool",
    srcs = ["max_pool.cc"],
    visibility = ["//:tests"],
    deps = ["//client"],
)
