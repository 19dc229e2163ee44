# Tests of the client that need no real server. Those that do are in //tests/e2e.

package(default_testonly = True)

cc_library(
    name = "testing",
    hdrs = [
        "sample_workload.h",
        "testing.h",
    ],
    visibility = ["//:tests"],
    deps = [
        "//client",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "offline_test",
    size = "small",
    srcs = [
        "array_test.cc",
        "outputs_test.cc",
        "picture_test.cc",
        "safetensors_test.cc",
        "timing_test.cc",
        "workload_test.cc",
    ],
    data = ["//tests/client/lib/files"],
    deps = [
        ":testing",
        "//client/cli:classes",
        "//client/cli:file_names",
        "//client/cli:timing",
        "//client/picture:decode",
        "//client/picture:to_array",
        "//client/workload",
        "//client/workload:discovery",
        "//client/workload:files",
        "//client/workload:safetensors",
    ],
)

cc_test(
    name = "pipeline_test",
    size = "small",
    srcs = [
        "mock_server.cc",
        "mock_server.h",
        "pipeline_test.cc",
    ],
    deps = [
        ":testing",
        "//client/process",
        "//proto/opserve/v1:service",
    ],
)
