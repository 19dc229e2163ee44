cc_library(
    name = "completion",
    srcs = ["script.cc"],
    hdrs = ["script.h"],
    visibility = [
        "//client/cli:__pkg__",
        "//server/main:__pkg__",
    ],
    deps = [
        "@conda//:abseil",
        "@conda//:cli11",
        "@conda//:fmt",
    ],
)
