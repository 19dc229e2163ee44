cc_test(
    name = "import_test",
    srcs = [
        "files_test.cc",
        "import_fixture.h",
        "models_test.cc",
    ],
    data = ["//server/main:opserved"],
    deps = [
        "//server/onnx:import",
        "//tests/client:testing",
        "//tests/e2e:server_process",
        "@conda//:abseil",
        "@conda//:onnx",
        "@conda//:protobuf",
    ],
)
