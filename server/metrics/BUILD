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
    visibility = ["//server/main:__pkg__"],
    deps = [
        ":gpus",
        ":host",
        "//kernels/runtime:engine",
        "//server/serving:inference_server",
        "//server/state:session_table",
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
