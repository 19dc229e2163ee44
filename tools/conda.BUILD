# The C++ toolchain and the libraries of environment.yml.

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load(":defs.bzl", "ABSEIL_LIBS", "PREFIX")

package(default_visibility = ["//visibility:public"])

# name: (libraries, defines, deps)
LIBRARIES = {
    "boost_context": (["boost_context"], [], []),
    "cli11": ([], [], []),
    "dlpack": ([], [], []),
    "fmt": (["fmt"], ["FMT_SHARED"], []),
    "grpc": (["grpc++", "grpc", "gpr"], [], [":protobuf"]),
    "grpc_reflection": (["grpc++_reflection"], [], [":grpc"]),
    "gtest": (["gmock_main", "gmock", "gtest"], [], []),
    "highway": (["hwy"], ["HWY_SHARED_DEFINE"], []),
    "httplib": (["ssl", "crypto"], ["CPPHTTPLIB_OPENSSL_SUPPORT", "CPPHTTPLIB_ZLIB_SUPPORT"], [":zlib"]),
    "jpeg": (["jpeg"], [], []),
    "json": ([], [], []),
    "onednn": (["dnnl"], [], []),
    "onnx": (["onnx"], ["ONNX_ML=1", "ONNX_NAMESPACE=onnx"], [":protobuf"]),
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
    "grpc_reflection": ["@opserve//:grpc_users"],
    "highway": ["@opserve//:cpu_backend"],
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

TOOL = PREFIX + "/bin/x86_64-conda-linux-gnu-"

cc_toolchain_config(
    name = "config",
    abi_libc_version = "local",
    abi_version = "local",
    compile_flags = [
        "-isystem" + PREFIX + "/include",
        "-DNDEBUG",  # in every mode: the prebuilt Abseil lacks symbols that debug builds need
        "-pthread",
        "-Wall",
        "-Wextra",
        "-Wno-missing-field-initializers",  # designated initializers leave defaults out
        "-fstack-protector-strong",
    ],
    compiler = "gcc",
    cpu = "k8",
    cxx_builtin_include_directories = [PREFIX],
    cxx_flags = ["-std=c++20"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-pthread",
        "-L" + PREFIX + "/lib",
        "-Wl,-rpath," + PREFIX + "/lib",
        "-Wl,--as-needed,-z,relro,-z,now",
    ],
    link_libs = ["-lstdc++", "-lm"],
    opt_compile_flags = ["-O2", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
    target_libc = "local",
    target_system_name = "local",
    tool_paths = {
        name: TOOL + name
        for name in ["ar", "cpp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
    },
    toolchain_identifier = "conda-gcc",
    unfiltered_compile_flags = ["-fno-canonical-system-headers"],
)

filegroup(name = "empty")

cc_toolchain(
    name = "gcc",
    all_files = ":empty",
    compiler_files = ":empty",
    dwp_files = ":empty",
    linker_files = ":empty",
    objcopy_files = ":empty",
    strip_files = ":empty",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
