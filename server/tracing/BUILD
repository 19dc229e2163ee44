# OpenTelemetry traces of inference requests.

package(default_visibility = ["//server:above_tracing"])

cc_library(
    name = "options",
    hdrs = ["options.h"],
)

cc_library(
    name = "span",
    srcs = ["span.cc"],
    hdrs = [
        "span.h",
        "span_source.h",
    ],
    deps = [
        "@conda//:abseil",
        "@conda//:opentelemetry",
    ],
)

cc_library(
    name = "otlp_exporter",
    srcs = ["otlp_exporter.cc"],
    hdrs = ["otlp_exporter.h"],
    deps = [
        "@conda//:httplib",
        "@conda//:opentelemetry",
        "@conda//:spdlog",
    ],
)

cc_library(
    name = "sampler",
    srcs = ["sampler.cc"],
    hdrs = ["sampler.h"],
    deps = [
        ":options",
        "//kernels/core:status",
    ],
)

cc_library(
    name = "tracer",
    srcs = ["tracer.cc"],
    hdrs = ["tracer.h"],
    deps = [
        ":options",
        ":otlp_exporter",
        ":sampler",
        ":span",
        "//kernels/core:version",
        "@conda//:opentelemetry",
    ],
)
