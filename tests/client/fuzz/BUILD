package(default_testonly = True)

cc_binary(
    name = "faulty_kernels.so",
    srcs = ["faulty_kernels.cc"],
    linkshared = True,
    deps = ["//kernels/plugin:header"],
)

cc_binary(
    name = "unguarded_opserved",
    srcs = ["unguarded.cc"],
    deps = [
        "//kernels/cpu/conv:winograd_guard",
        "//server/main",
    ],
)

cc_test(
    name = "fuzz_test",
    srcs = ["fuzz_test.cc"],
    data = [
        ":faulty_kernels.so",
        ":unguarded_opserved",
        "//kernels/plugin/examples:max_pool.so",
        "//tests/kernels/plugin:new_ops.so",
        "//tests/kernels/plugin:wrong_max_pool.so",
    ],
    deps = [
        "//client/cli/fuzz:recipes",
        "//tests/client/lib:testing",
        "//tests/e2e:cli_process",
        "//tests/e2e:server_process",
        "@conda//:json",
    ],
)

cc_test(
    name = "finite_differences_test",
    srcs = ["finite_differences_test.cc"],
    data = ["//server/main:opserved"],
    deps = [
        "//client",
        "//client/cli/fuzz:recipes",
        "//tests/e2e:server_process",
        "@conda//:gtest",
    ],
)
