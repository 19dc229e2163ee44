# The command line, built on the client library.

cc_binary(
    name = "opserve",
    srcs = [
        "command_line.cc",
        "command_line.h",
        "main.cc",
        "option_kinds.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":commands",
        "//client/cli/completion",
        "//client/cli/fuzz:command",
        "//client/cli/models:commands",
        "//kernels/core:version",
        "@conda//:abseil",
        "@conda//:cli11",
        "@conda//:fmt",
    ],
)

cc_library(
    name = "commands",
    srcs = [
        "bench_command.cc",
        "compare_command.cc",
        "explain_command.cc",
        "health_command.cc",
        "reference_commands.cc",
        "run_commands.cc",
        "test_command.cc",
        "test_runs.cc",
        "test_runs.h",
        "trace.cc",
        "trace.h",
        "tune_command.cc",
    ],
    hdrs = [
        "commands.h",
    ],
    deps = [
        ":classes",
        ":comparison_report",
        ":console",
        ":context",
        ":file_names",
        ":json_attr",
        ":junit",
        ":network_file",
        ":timing",
        "//client",
        "//client/lib:session",
        "//client/lib:values",
        "//client/workload",
        "//client/workload:discovery",
        "//client/workload:executor",
        "//client/workload:files",
        "//client/workload:runner",
        "//client/workload:writer",
        "//kernels/core:suggest",
        "//proto/grpc/health/v1:health",
        "@conda//:json",
    ],
)

cc_library(
    name = "classes",
    srcs = ["classes.cc"],
    hdrs = ["classes.h"],
    visibility = ["//:tests"],
    deps = [
        "//client/lib:values",
        "//client/workload:files",
        "@conda//:json",
    ],
)

cc_library(
    name = "comparison_report",
    srcs = [
        "comparison_page.cc",
        "comparison_text.cc",
    ],
    hdrs = [
        "comparison_page.h",
        "comparison_text.h",
    ],
    visibility = ["//client:__subpackages__"],
    deps = [
        ":console",
        "//client",
        "//client/lib:values",
    ],
)

cc_library(
    name = "console",
    srcs = ["console.cc"],
    hdrs = ["console.h"],
    visibility = ["//client:__subpackages__"],
    deps = [
        "@conda//:abseil",
        "@conda//:fmt",
    ],
)

cc_library(
    name = "context",
    srcs = ["context.cc"],
    hdrs = ["context.h"],
    visibility = ["//client:__subpackages__"],
    deps = [
        ":console",
        ":interrupt_guard",
        "//client",
        "//client/lib:calls",
        "//client/lib:credentials",
        "//client/lib:values",
        "@conda//:json",
    ],
)

cc_library(
    name = "file_names",
    srcs = ["file_names.cc"],
    hdrs = ["file_names.h"],
    visibility = ["//:tests"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "inputs",
    srcs = ["inputs.cc"],
    hdrs = ["inputs.h"],
    deps = [
        "//client/lib:values",
        "//client/picture:decode",
        "//client/picture:to_array",
        "//client/workload",
        "//client/workload:files",
        "//client/workload:npz",
    ],
)

cc_library(
    name = "interrupt_guard",
    srcs = ["interrupt_guard.cc"],
    hdrs = ["interrupt_guard.h"],
)

cc_library(
    name = "junit",
    srcs = ["junit.cc"],
    hdrs = ["junit.h"],
    deps = [
        ":console",
        "//client/workload:runner",
    ],
)

cc_library(
    name = "network_file",
    srcs = ["network_file.cc"],
    hdrs = ["network_file.h"],
    visibility = ["//client:__subpackages__"],
    deps = [
        ":context",
        ":inputs",
        "//client/workload",
        "//client/workload:files",
        "//proto/wire:saved_network",
    ],
)

cc_library(
    name = "timing",
    srcs = ["timing.cc"],
    hdrs = ["timing.h"],
    visibility = ["//:tests"],
)

cc_library(
    name = "json_attr",
    hdrs = ["json_attr.h"],
    visibility = ["//client/cli/fuzz:__pkg__"],
    deps = [
        "//client/lib:values",
        "@conda//:json",
    ],
)
