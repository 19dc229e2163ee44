# Generates docs/op-reference.md. It lives among the tests because it needs the CUDA harness.

package(default_testonly = True)

cc_library(
    name = "page",
    srcs = [
        "all_backends.cc",
        "page.cc",
        "samples.cc",
    ],
    hdrs = [
        "all_backends.h",
        "page.h",
        "samples.h",
    ],
    visibility = ["//tests/kernels/engine:__pkg__"],
    deps = [
        "//kernels/cpu:backend",
        "//kernels/cuda:backend_on_host",
        "//kernels/engine",
        "//kernels/ops:random_source",
        "//kernels/ops:registry",
        "//kernels/reference",
        "@conda//:json",
    ],
)

cc_binary(
    name = "update",
    srcs = ["update.cc"],
    deps = [":page"],
)

cc_test(
    name = "op_reference_test",
    srcs = ["op_reference_test.cc"],
    data = ["//docs:op-reference.md"],
    deps = [
        ":page",
        "//tests/support:graph_testing",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "lowering_test",
    size = "small",
    srcs = ["lowering_test.cc"],
    deps = [
        "//kernels/compiler/lower:call",
        "//kernels/ops:registry",
        "//tests/support:status_testing",
    ],
)

cc_test(
    name = "gradient_test",
    size = "small",
    srcs = ["gradient_test.cc"],
    deps = [
        "//kernels/compiler/passes:simplify",
        "//kernels/ops/lib",
        "//kernels/reference",
        "//tests/support:graph_testing",
        "//tests/support:status_testing",
    ],
)
