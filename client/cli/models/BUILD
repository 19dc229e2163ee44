cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    visibility = ["//client/cli:__pkg__"],
    deps = [
        "//client/cli:context",
        "//client/cli:network_file",
        "//client/lib:calls",
        "//client/lib:session",
        "//proto/opserve/models/v1:models",
        "@conda//:json",
    ],
)
