package(default_visibility = ["//server:above_log"])

cc_library(
    name = "stderr_sink",
    srcs = ["stderr_sink.cc"],
    hdrs = ["stderr_sink.h"],
    deps = ["@conda//:spdlog"],
)

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = [
        ":stderr_sink",
        "@conda//:abseil",
        "@conda//:json",
        "@conda//:spdlog",
    ],
)
