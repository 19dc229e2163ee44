# The models of a repository, served over the Open Inference Protocol by any transport.

PUBLIC = [
    "//:tests",
    "//server:__subpackages__",
]

package(default_visibility = ["//server:above_inference_core"])

cc_library(
    name = "shared_memory",
    srcs = ["shared_memory.cc"],
    hdrs = ["shared_memory.h"],
    linkopts = ["-lrt"],
    deps = [
        "//kernels/core:status",
        "//server/files:descriptor",
        "//server/quota",
    ],
)

cc_library(
    name = "request",
    srcs = ["request.cc"],
    hdrs = ["request.h"],
    deps = [
        ":shared_memory",
        "//proto/inference:messages",
        "//proto/wire:convert",
        "//server/errors",
        "//server/models/repository:datatypes",
        "//server/models/repository:ports",
        "//server/models/repository:servable",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "response",
    srcs = ["response.cc"],
    hdrs = ["response.h"],
    visibility = PUBLIC,
    deps = [
        ":request",
        "//proto/inference:messages",
        "//server/errors",
        "//server/models/batching:scheduler",
        "//server/models/repository:classification",
        "//server/models/repository:datatypes",
        "//server/models/repository:ports",
    ],
)

cc_library(
    name = "inference_server",
    srcs = ["inference_server.cc"],
    hdrs = ["inference_server.h"],
    visibility = PUBLIC,
    deps = [
        ":request",
        ":response",
        ":settings",
        "//kernels/core:version",
        "//kernels/runtime:execution_slot",
        "//proto/inference:messages",
        "//server/errors",
        "//server/models/repository:datatypes",
        "//server/models/repository:options",
        "//server/models/repository:poller",
        "//server/models/repository:registry",
        "//server/tracing:span",
        "//server/tracing:tracer",
    ],
)

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    deps = [
        "//proto/inference:messages",
        "//server/log",
        "//server/tracing:tracer",
    ],
)
