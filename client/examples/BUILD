cc_binary(
    name = "max_pool",
    srcs = ["max_pool.cc"],
    visibility = ["//:tests"],
    deps = ["//client"],
)

cc_test(
    name = "mindspore_test",
    size = "small",
    srcs = ["mindspore_test.cc"],
    data = ["//:programs"],
    env = {"OPSERVE_SERVER_PROGRAM": "server/main/opserved"},
    deps = [
        "//client/generator:ops",
        "@conda//:gtest",
    ],
)
