# What `./dev install` lays out.

filegroup(
    name = "release",
    srcs = [
        "//:programs",
        "//client/lib:libopserve_client.so",
    ],
)
