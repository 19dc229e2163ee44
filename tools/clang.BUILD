# The clang of clang.yml on the libraries of environment.yml: a toolchain for each sanitizer.

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@conda//:defs.bzl", "PREFIX")
load(":defs.bzl", "CLANG", "COMPILE_FLAGS", "CXX_FLAGS", "TARGET_FLAGS")

SANITIZERS = {
    "address": [
        "-fsanitize=address,undefined",
        "-fno-sanitize=vptr",  # It needs type information that the prebuilt libraries hide.
        "-fno-sanitize-recover=all",
    ],
    "thread": ["-fsanitize=thread"],
}

TOOL = PREFIX + "/bin/x86_64-conda-linux-gnu-"

filegroup(name = "empty")

[(
    cc_toolchain_config(
        name = name + "_config",
        abi_libc_version = "local",
        abi_version = "local",
        compile_flags = COMPILE_FLAGS + flags + [
            "-gline-tables-only",
            "-fno-omit-frame-pointer",
            "-w",  # GCC and clang-tidy give the warnings.
        ],
        compiler = "clang",
        cpu = "k8",
        cxx_builtin_include_directories = [CLANG, PREFIX],
        cxx_flags = CXX_FLAGS[name],
        host_system_name = "local",
        link_flags = TARGET_FLAGS + flags + [
            "--driver-mode=g++",
            "--ld-path=%s/bin/ld.lld" % CLANG,
            "-L" + PREFIX + "/lib",
            "-Wl,-rpath," + PREFIX + "/lib",
            "-Wl,--as-needed",
        ],
        target_libc = "local",
        target_system_name = "local",
        tool_paths = {
            tool: TOOL + tool
            for tool in ["ar", "cpp", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
        } | {"gcc": CLANG + "/bin/clang-22"},
        toolchain_identifier = "conda-clang-" + name,
    ),
    cc_toolchain(
        name = name + "_clang",
        all_files = ":empty",
        compiler_files = ":empty",
        dwp_files = ":empty",
        linker_files = ":empty",
        objcopy_files = ":empty",
        strip_files = ":empty",
        toolchain_config = name + "_config",
    ),
    toolchain(
        name = name,
        toolchain = name + "_clang",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    ),
) for name, flags in SANITIZERS.items()]
