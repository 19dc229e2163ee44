load("//tests/support:defs.bzl", "pytest_test")

cc_library(
    name = "models",
    hdrs = ["models.h"],
    visibility = ["//tests/parser_fuzz:__pkg__"],
    deps = [
        "@conda//:abseil",
        "@conda//:onnx",
    ],
)

cc_test(
    name = "import_test",
    srcs = [
        "files_test.cc",
        "import_fixture.h",
        "microsoft_test.cc",
        "models_test.cc",
    ],
    data = ["//server/main:opserved"],
    deps = [
        ":models",
        "//server/import/onnx:import",
        "//tests/client/lib:testing",
        "//tests/e2e:server_process",
        "@conda//:abseil",
        "@conda//:onnx",
        "@conda//:protobuf",
    ],
)

pytest_test(
    name = "numerics_test",
    srcs = ["test_numerics.py"],
)

pytest_test(
    name = "control_flow_test",
    srcs = [
        "test_scan.py",
        "test_sequences.py",
    ],
)

pytest_test(
    name = "quantization_test",
    srcs = ["test_quantization.py"],
)
