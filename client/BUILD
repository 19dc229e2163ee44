# The C++ client. Its public headers need only the standard library.

cc_library(
    name = "client",
    visibility = ["//visibility:public"],
    deps = [
        ":headers",
        "//client/lib:calls",
    ],
)

cc_library(
    name = "headers",
    hdrs = glob(["include/opserve/*.h"]),
    strip_include_prefix = "include",
    visibility = ["//client:__subpackages__"],
)
