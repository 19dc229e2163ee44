"""What the toolchains of toolchains.BUILD have in common."""

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@conda//:defs.bzl", "PREFIX")
load("@toolchains//:defs.bzl", "CLANG")

_BINUTILS = {
    tool: PREFIX + "/bin/x86_64-conda-linux-gnu-" + tool
    for tool in ["ar", "cpp", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
}

def cc_toolchain_of(name, driver, **flags):
    """Defines a toolchain.

    Args:
      name: the toolchain's.
      driver: the program that compiles and links: a file of the package, or an absolute path.
      **flags: as for cc_toolchain_config.
    """
    files = name + "_files"
    native.filegroup(name = files, srcs = [] if driver.startswith("/") else [driver])
    cc_toolchain_config(
        name = name + "_config",
        abi_libc_version = "local",
        abi_version = "local",
        compiler = "clang",
        cpu = "k8",
        cxx_builtin_include_directories = [CLANG, PREFIX],
        host_system_name = "local",
        target_libc = "local",
        target_system_name = "local",
        tool_paths = _BINUTILS | {"gcc": driver},
        toolchain_identifier = name,
        **flags
    )
    native.cc_toolchain(
        name = name + "_tools",
        all_files = files,
        compiler_files = files,
        dwp_files = files,
        linker_files = files,
        objcopy_files = files,
        strip_files = files,
        toolchain_config = name + "_config",
    )
    native.toolchain(
        name = name,
        toolchain = name + "_tools",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )
