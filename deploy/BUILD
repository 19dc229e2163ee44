# What `./dev install` lays out.

filegroup(
    name = "release",
    srcs = [
        "//:programs",
        "//client/generator:ops_header",
        "//client/lib:libopserve_client.so",
    ],
    visibility = ["//deploy/gpu-check:__pkg__"],
)
