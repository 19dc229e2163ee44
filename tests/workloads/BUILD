filegroup(
    name = "workloads",
    srcs = glob([
        "**/*.ckpt",
        "**/*.json",
        "**/*.mindir",
        "**/*.npy",
        "**/*.onnx",
    ]),
    visibility = ["//visibility:public"],
)
