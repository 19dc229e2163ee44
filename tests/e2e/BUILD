# Tests that run the real programs.

load("//tests/support:defs.bzl", "pytest_test")

cc_library(
    name = "server_process",
    testonly = True,
    srcs = ["server_process.cc"],
    hdrs = ["server_process.h"],
    visibility = ["//:tests"],
    deps = ["//client/process"],
)

cc_library(
    name = "cli_process",
    testonly = True,
    srcs = ["cli_process.cc"],
    hdrs = ["cli_process.h"],
    data = ["//:programs"],
    visibility = ["//:tests"],
    deps = [
        ":server_process",
        "//client/process",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "cli_fixture",
    testonly = True,
    hdrs = ["cli_fixture.h"],
    visibility = ["//:tests"],
    deps = [
        ":cli_process",
        ":server_process",
        "//tests/client/lib:testing",
        "@conda//:json",
    ],
)

cc_test(
    name = "workloads_test",
    srcs = ["workloads_test.cc"],
    data = ["//tests/workloads"],
    deps = [
        ":cli_process",
        ":server_process",
        "//client/workload:discovery",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "library_test",
    srcs = ["library_test.cc"],
    data = ["//client/examples:max_pool"],
    deps = [
        ":cli_process",
        ":server_process",
        "//tests/client/lib:testing",
    ],
)

cc_test(
    name = "cli_test",
    srcs = [
        "commands_test.cc",
        "onnx_commands_test.cc",
        "private_server_test.cc",
        "test_command_test.cc",
    ],
    data = ["//tests/client/lib/files"],
    deps = [":cli_fixture"],
)

cc_test(
    name = "replicas_test",
    srcs = ["replicas_test.cc"],
    deps = [
        ":cli_process",
        ":server_process",
        "//client/process",
        "//proto/opserve/v1:service",
        "//tests/client/lib:testing",
    ],
)

pytest_test(
    name = "clients_test",
    srcs = glob(["*.py"]),
)

cc_test(
    name = "typed_ops_test",
    size = "small",
    srcs = ["typed_ops_test.cc"],
    data = ["//:programs"],
    env = {"OPSERVE_SERVER_PROGRAM": "server/main/opserved"},
    deps = [
        "//client/generator:ops",
        "//tests/client/lib:testing",
    ],
)
