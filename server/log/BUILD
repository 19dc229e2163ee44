cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    visibility = ["//server:__subpackages__"],
    deps = [
        "@conda//:abseil",
        "@conda//:json",
        "@conda//:spdlog",
    ],
)
