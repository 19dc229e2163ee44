cc_library(
    name = "reference",
    srcs = [
        "backend.cc",
        "copy.cc",
        "elementwise.cc",
        "kernels.h",
        "matmul.cc",
        "random.cc",
        "scalar.cc",
        "scalar.h",
        "select.cc",
        "window.cc",
    ],
    hdrs = ["backend.h"],
    visibility = ["//:backend_users"],
    deps = [
        "//kernels/backend",
        "//kernels/backend:combiner",
        "//kernels/backend:custom_call",
        "//kernels/backend:philox",
        "//kernels/backend:yield_point",
    ],
)
