package(
    default_testonly = True,
    default_visibility = ["//tests/cuda:__subpackages__"],
)

cc_library(
    name = "backend_fixture",
    srcs = ["backend_fixture.cc"],
    hdrs = ["backend_fixture.h"],
    deps = [
        "//kernels/cuda:backend_on_host",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "device_test",
    size = "small",
    srcs = ["device_test.cc"],
    deps = [":backend_fixture"],
)
