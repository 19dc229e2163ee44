package(default_visibility = ["//server:above_metrics"])

cc_library(
    name = "sheet",
    srcs = ["sheet.cc"],
    hdrs = ["sheet.h"],
    deps = ["@conda//:prometheus"],
)

cc_library(
    name = "gpus",
    srcs = ["gpus.cc"],
    hdrs = ["gpus.h"],
    linkopts = ["-ldl"],
    deps = [
        ":sheet",
        "//kernels/core:status",
    ],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    deps = [":sheet"],
)

cc_library(
    name = "exporter",
    srcs = ["exporter.cc"],
    hdrs = ["exporter.h"],
    deps = [
        ":gpus",
        ":host",
        ":latencies",
        "//kernels/engine",
        "//server/inference/core:inference_server",
        "//server/native/sessions:session_table",
        "@conda//:prometheus",
    ],
)

cc_binary(
    name = "libnvml_double.so",
    testonly = True,
    srcs = ["nvml_double.cc"],
    linkshared = True,
)

cc_test(
    name = "gpus_test",
    size = "small",
    srcs = ["gpus_test.cc"],
    data = [":libnvml_double.so"],
    deps = [
        ":gpus",
        "//tests/support:status_testing",
    ],
)

cc_library(
    name = "options",
    hdrs = ["options.h"],
)

cc_library(
    name = "latencies",
    srcs = ["latencies.cc"],
    hdrs = ["latencies.h"],
    deps = [
        ":options",
        ":sheet",
        "//server/models/repository:options",
        "@conda//:fmt",
        "@conda//:prometheus",
    ],
)
