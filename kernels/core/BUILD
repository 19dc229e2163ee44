# Types that the server and the client share.

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:fmt",
    ],
)

cc_library(
    name = "suggest",
    srcs = ["suggest.cc"],
    hdrs = ["suggest.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:fmt",
    ],
)

cc_library(
    name = "dtype",
    srcs = ["dtype.cc"],
    hdrs = ["dtype.h"],
)

cc_library(
    name = "shape",
    srcs = ["shape.cc"],
    hdrs = [
        "any_rank.h",
        "shape.h",
    ],
    deps = [
        ":dtype",
        ":status",
    ],
)

cc_library(
    name = "block_cache",
    srcs = ["block_cache.cc"],
    hdrs = ["block_cache.h"],
)

cc_library(
    name = "device",
    srcs = [
        "buffer.cc",
        "device.cc",
    ],
    hdrs = ["device.h"],
    deps = [
        ":block_cache",
        ":shape",
        ":status",
    ],
)

cc_library(
    name = "tensor",
    srcs = ["tensor.cc"],
    hdrs = ["tensor.h"],
    deps = [
        ":device",
        ":shape",
    ],
)

cc_library(
    name = "init",
    srcs = ["init.cc"],
    hdrs = ["init.h"],
    deps = [":tensor"],
)

cc_library(
    name = "network_spec",
    srcs = ["network_spec.cc"],
    hdrs = [
        "network_spec.h",
        "op_label.h",
    ],
    deps = [":tensor"],
)

cc_library(
    name = "npy",
    srcs = ["npy.cc"],
    hdrs = ["npy.h"],
    deps = [":tensor"],
)

cc_test(
    name = "npy_test",
    size = "small",
    srcs = ["npy_test.cc"],
    deps = [
        ":npy",
        "//tests/support:status_testing",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "kernel_labels",
    hdrs = ["kernel_labels.h"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_test(
    name = "core_test",
    size = "small",
    srcs = [
        "device_test.cc",
        "init_test.cc",
        "tensor_test.cc",
    ],
    deps = [
        ":init",
        ":tensor",
        "//tests/support:status_testing",
    ],
)

cc_library(
    name = "seeds",
    hdrs = ["seeds.h"],
)

# Generated CUDA kernels include it.
exports_files(
    ["dtype.h"],
    visibility = ["//:cuda_backend"],
)
