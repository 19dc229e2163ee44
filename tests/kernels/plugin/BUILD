load("//tests/support:defs.bzl", "pytest_test")

package(default_testonly = True)

cc_binary(
    name = "wrong_max_pool.so",
    srcs = ["wrong_max_pool.c"],
    linkshared = True,
    visibility = ["//:tests"],
    deps = ["//kernels/plugin/examples:sources"],
)

cc_binary(
    name = "new_ops.so",
    srcs = ["new_ops.cc"],
    linkshared = True,
    visibility = ["//:tests"],
    deps = ["//kernels/plugin:header"],
)

cc_binary(
    name = "several_outputs.so",
    srcs = ["several_outputs.cc"],
    linkshared = True,
    deps = ["//kernels/plugin:header"],
)

cc_binary(
    name = "crashing.so",
    srcs = ["crashing.cc"],
    linkshared = True,
    deps = ["//kernels/plugin:header"],
)

cc_binary(
    name = "other_version.so",
    srcs = ["not_a_plugin.c"],
    linkshared = True,
)

cc_binary(
    name = "no_symbol.so",
    srcs = ["not_a_plugin.c"],
    linkshared = True,
    local_defines = ["UNNAMED"],
)

cc_binary(
    name = "cuda_with_swish_on_host.so",
    srcs = ["swish_on_host.cc"],
    copts = ["-Wno-unknown-pragmas"],
    linkshared = True,
    deps = [
        "//kernels/cuda:entry_on_host",
        "//kernels/plugin/examples:sources",
    ],
)

cc_test(
    name = "loader_test",
    size = "small",
    srcs = ["loader_test.cc"],
    data = [
        "not_a_plugin.c",
        ":no_symbol.so",
        ":other_version.so",
    ],
    deps = [
        "//kernels/plugin:loader",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "server_test",
    srcs = ["server_test.cc"],
    data = glob(["new_ops/*.json"]) + [
        "max_pool_same.json",
        ":new_ops.so",
        ":other_version.so",
        ":wrong_max_pool.so",
        "//kernels/plugin/examples:max_pool.so",
        "//tests/workloads",
    ],
    deps = [
        "//tests/e2e:cli_process",
        "//tests/e2e:server_process",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "cuda_test",
    srcs = ["cuda_test.cc"],
    data = glob(["swish/*.json"]) + [
        "max_pool_same.json",
        ":cuda_with_swish_on_host.so",
        ":wrong_max_pool.so",
        "//kernels/plugin/examples:swish.so",
    ],
    deps = [
        "//tests/e2e:cli_process",
        "//tests/e2e:server_process",
        "@conda//:gtest",
        "@conda//:json",
    ],
)

pytest_test(
    name = "crashes_test",
    srcs = ["test_crashes.py"],
    data = [":crashing.so"],
)

pytest_test(
    name = "several_outputs_test",
    srcs = ["test_several_outputs.py"],
    data = [
        ":several_outputs.so",
        "//kernels/plugin/examples:min_max.so",
    ],
)
