# Reads workload files and runs them through the client library.

package(default_visibility = [
    "//:tests",
    "//client:__subpackages__",
])

cc_library(
    name = "discovery",
    srcs = ["discovery.cc"],
    hdrs = ["discovery.h"],
    deps = ["//client/lib:values"],
)

cc_library(
    name = "executor",
    srcs = ["executor.cc"],
    hdrs = ["executor.h"],
    deps = [
        "//client",
        "//client/lib:values",
        "//kernels/core:network_spec",
        "//kernels/core:seeds",
    ],
)

cc_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    copts = ["-fvisibility=hidden"],  # The shared library holds it too.
    deps = ["//client/lib:values"],
)

cc_library(
    name = "npz",
    srcs = ["npz.cc"],
    hdrs = ["npz.h"],
    deps = [
        "//client/lib:values",
        "//kernels/core:npy",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        ":files",
        "//client/lib:values",
        "@conda//:json",
    ],
)

cc_library(
    name = "workload",
    srcs = [
        "json_file.cc",
        "json_file.h",
        "workload.cc",
    ],
    hdrs = ["workload.h"],
    deps = [
        ":executor",
        ":files",
        ":safetensors",
        "//client/lib:values",
        "//kernels/core:seeds",
        "//kernels/core:suggest",
        "//proto/opserve/v1:workload",
        "//proto/wire:convert",
        "@conda//:json",
    ],
)

cc_library(
    name = "runner",
    srcs = ["runner.cc"],
    hdrs = ["runner.h"],
    deps = [
        ":executor",
        ":workload",
        "//client/lib:values",
    ],
)

cc_library(
    name = "writer",
    srcs = ["writer.cc"],
    hdrs = ["writer.h"],
    deps = [
        ":files",
        "//client/lib:values",
        "@conda//:json",
    ],
)
