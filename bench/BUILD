exports_files(["resnet18_b1.json"])

cc_binary(
    name = "draw_call",
    srcs = ["draw_call.cc"],
    deps = [
        "//client",
        "//client/cli/fuzz",
        "@conda//:abseil",
        "@conda//:json",
    ],
)
