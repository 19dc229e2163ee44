# Tests that run the real programs.

cc_library(
    name = "server_process",
    testonly = True,
    srcs = ["server_process.cc"],
    hdrs = ["server_process.h"],
    visibility = ["//:tests"],
    deps = ["//client/process"],
)
