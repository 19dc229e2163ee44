cc_test(
    name = "compare_test",
    srcs = [
        "attention_test.cc",
        "clean_test.cc",
        "composites_test.cc",
        "control_flow_test.cc",
        "faults_test.cc",
        "fixture.cc",
        "fixture.h",
        "gradients_test.cc",
        "random_test.cc",
        "recurrent_test.cc",
    ],
    deps = [
        "//kernels/cpu:backend",
        "//kernels/cpu/conv:winograd_guard",
        "//kernels/diagnosis:compare",
        "//kernels/diagnosis:dot",
        "//kernels/diagnosis:reproduce",
        "//kernels/ir:attention",
        "//kernels/reference",
        "//tests/kernels/engine:attention_networks",
        "//tests/kernels/engine:engine_testing",
        "//tests/support:awkward_values",
        "//tests/support:forwarding_backend",
        "//tests/support:misleading_weights",
    ],
)

cc_test(
    name = "commands_test",
    srcs = ["commands_test.cc"],
    data = [
        ":subtle_kernels.so",
        "//tests/client/lib/files",
    ],
    deps = [
        "//client/workload:files",
        "//tests/e2e:cli_fixture",
    ],
)

cc_test(
    name = "guide_test",
    size = "large",
    srcs = ["guide_test.cc"],
    data = [
        "//bench:resnet18_b1.json",
        "//docs:diagnosis.md",
        "//docs:loud_input.json",
        "//kernels/plugin/examples:max_pool.so",
        "//tests/kernels/plugin:wrong_max_pool.so",
    ],
    deps = [
        "//client/workload:files",
        "//tests/client/lib:testing",
        "//tests/e2e:cli_process",
    ],
)

cc_test(
    name = "workloads_test",
    size = "large",
    srcs = ["workloads_test.cc"],
    data = ["//tests/workloads"],
    deps = [
        "//client/workload",
        "//client/workload:discovery",
        "//tests/kernels/cuda/server:harness_server",
        "@conda//:gtest",
    ],
)

cc_binary(
    name = "subtle_kernels.so",
    testonly = True,
    srcs = ["subtle_kernels.cc"],
    linkshared = True,
    deps = ["//kernels/plugin:header"],
)
