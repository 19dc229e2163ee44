package(default_visibility = ["//:runtime_users"])

cc_library(
    name = "lower",
    srcs = ["lower.cc"],
    hdrs = ["lower.h"],
    deps = [
        "//kernels/compiler:compile_reservation",
        "//kernels/compiler:network",
        "//kernels/compiler/passes:fold",
        "//kernels/compiler/passes:rewrite",
    ],
)
