# The libraries of environment.yml.

load(":defs.bzl", "ABSEIL_LIBS")

package(default_visibility = ["//visibility:public"])

# name: (libraries, defines, deps)
LIBRARIES = {
    "boost_context": (["boost_context"], [], []),
    "boost_math": ([], [], []),
    "cli11": ([], [], []),
    "dlpack": ([], [], []),
    "eigen": ([], [], []),
    "fmt": (["fmt"], ["FMT_SHARED"], []),
    "grpc": (["grpc++", "grpc", "gpr"], [], [":protobuf"]),
    "gtest": (["gmock_main", "gmock", "gtest"], [], []),
    "highway": (["hwy"], ["HWY_SHARED_DEFINE"], []),
    "highway_sort": (["hwy_contrib"], [], [":highway"]),
    "httplib": (["ssl", "crypto"], ["CPPHTTPLIB_OPENSSL_SUPPORT", "CPPHTTPLIB_ZLIB_SUPPORT"], [":zlib"]),
    "jpeg": (["jpeg"], [], []),
    "json": ([], [], []),
    "onednn": (["dnnl"], [], []),
    "onnx": (["onnx"], ["ONNX_ML=1", "ONNX_NAMESPACE=onnx"], [":protobuf"]),
    "opentelemetry": (
        ["opentelemetry_" + part for part in ("trace", "otlp_recordable", "resources", "common", "proto")],
        ["OPENTELEMETRY_ABI_VERSION_NO=1", "OPENTELEMETRY_PROTO_API="],
        [":protobuf"],
    ),
    "png": (["png"], [], []),
    "prometheus": (["prometheus-cpp-core"], [], []),
    "protobuf": (["protobuf", "utf8_validity"], ["PROTOBUF_USE_DLLS"], [":abseil"]),
    "spdlog": (["spdlog"], ["SPDLOG_COMPILED_LIB", "SPDLOG_FMT_EXTERNAL", "SPDLOG_SHARED_LIB"], [":fmt"]),
    "zlib": (["z"], [], []),
}

# Who may link a library. Those that are not named are open to all.
USERS = {
    "boost_context": ["@opserve//:tests"],
    "grpc": ["@opserve//:grpc_users"],
    "highway": ["@opserve//:cpu_backend"],
    "highway_sort": ["@opserve//:cpu_backend"],
    "onednn": ["@opserve//:cpu_backend"],
    "protobuf": ["@opserve//:protobuf_users"],
}

[cc_library(
    name = name,
    defines = defines,
    linkopts = ["-l" + library for library in libraries],
    visibility = USERS.get(name),
    deps = deps,
) for name, (libraries, defines, deps) in LIBRARIES.items()]

# All of Abseil; --as-needed drops the parts that a binary does not use.
cc_library(
    name = "abseil",
    linkopts = ABSEIL_LIBS,
)
