# Starts and stops a server, for the CLI and for tests.

cc_library(
    name = "process",
    srcs = [
        "child_process.cc",
        "unix_socket.cc",
    ],
    hdrs = [
        "child_process.h",
        "unix_socket.h",
    ],
    visibility = [
        "//:tests",
        "//client/cli:__pkg__",
    ],
)
