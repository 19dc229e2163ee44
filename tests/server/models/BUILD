load("//tests/support:defs.bzl", "pytest_test")

cc_test(
    name = "batch_policy_test",
    size = "small",
    srcs = ["batch_policy_test.cc"],
    deps = [
        "//server/models/batching:batch_policy",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "models_command_test",
    srcs = ["models_command_test.cc"],
    data = ["//tests/client/lib/files"],
    deps = ["//tests/e2e:cli_fixture"],
)

cc_test(
    name = "serving_test",
    size = "small",
    srcs = [
        "batching_test.cc",
        "gpu_config_test.cc",
        "repository_test.cc",
        "requests_test.cc",
        "saving_test.cc",
        "serving_fixture.cc",
        "serving_fixture.h",
    ],
    data = glob(["saved/**"]),
    deps = [
        "//kernels/cpu:backend",
        "//kernels/engine",
        "//kernels/reference",
        "//server/files:descriptor",
        "//server/inference/core:inference_server",
        "//server/inference/core:response",
        "//server/models/repository:registry",
        "//server/models/repository:saved_network",
        "//tests/support:forwarding_backend",
        "//tests/support:status_testing",
        "@conda//:onnx",
    ],
)

filegroup(
    name = "saved",
    srcs = glob(["saved/**"]),
    visibility = ["//tests/parser_fuzz:__pkg__"],
)

pytest_test(
    name = "served_test",
    srcs = glob(["*.py"]),
)
