package(default_visibility = ["//visibility:private"])

cc_library(
    name = "cpu_test",
    testonly = True,
    hdrs = ["cpu_test.h"],
    visibility = ["//:tests"],
    deps = [
        "//kernels/cpu:backend",
        "//kernels/cpu:targets",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "thread_pool_test",
    size = "small",
    srcs = ["thread_pool_test.cc"],
    deps = [
        "//kernels/cpu:thread_pool",
        "@conda//:gtest",
    ],
)
