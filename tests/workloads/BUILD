filegroup(
    name = "workloads",
    srcs = glob([
        "**/*.json",
        "**/*.npy",
    ]),
    visibility = ["//visibility:public"],
)
