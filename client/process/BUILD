# Starts and stops a server, for the client library and for tests.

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
    copts = ["-fvisibility=hidden"],  # The shared library holds it too.
    visibility = [
        "//:tests",
        "//client/lib:__pkg__",
    ],
)
