cc_test(
    name = "conv_test",
    size = "medium",
    srcs = [
        "conv_case.cc",
        "conv_case.h",
        "conv_test.cc",
        "deform_test.cc",
        "numerics_test.cc",
    ],
    deps = [
        "//tests/kernels/cpu:cpu_test",
        "//tests/support:awkward_values",
        "//tests/support:graph_testing",
        "//tests/support:misleading_weights",
        "@conda//:gtest",
    ],
)
