"""The repository of the C++ toolchains: one for releases, and one for each sanitizer."""

load("@conda//:defs.bzl", "PREFIX")

_CLANG_TARGET = [
    "--target=x86_64-conda-linux-gnu",
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=%s/x86_64-conda-linux-gnu/sysroot" % PREFIX,
]

_COMPILE = [
    "-isystem%s/include" % PREFIX,
    "-DNDEBUG",  # in every mode: the prebuilt Abseil lacks symbols that debug builds need
    "-pthread",
]

_CLANG_CXX = [
    "-std=c++20",
    "-fclang-abi-compat=17",  # Later versions mangle Abseil's templates otherwise than GCC.
]

# Those that conda.BUILD gives the libraries in precompiled.h.
_DEFINES = ["FMT_SHARED", "PROTOBUF_USE_DLLS", "SPDLOG_COMPILED_LIB", "SPDLOG_FMT_EXTERNAL", "SPDLOG_SHARED_LIB"]

def _precompile(ctx, folder, command, extension):
    """Returns the path of a copy of precompiled.h, which is compiled once for all checkouts."""
    header = ctx.path(Label("//tools:precompiled.h"))

    # As with the libraries, a hash in the path is what invalidates cached actions.
    copy = "%s/precompiled/%d.h" % (folder, hash(ctx.read(header) + str(command)) & 0xffffffff)
    result = ctx.execute([
        "bash",
        "-c",
        '[[ -e $3 ]] || { install -D "$1" "$2" && "${@:4}" -fPIC -x c++-header "$2" -o "$3.$$" && mv "$3.$$" "$3"; }',
        "precompile",
        header,
        copy,
        copy + extension,
    ] + command + ["-D" + name for name in _DEFINES])
    if result.return_code != 0:
        fail(result.stderr)
    return copy

def _with_precompiled_header(ctx, clang, mode):
    """Returns clang's C++ flags for a mode."""
    command = [clang + "/bin/clang-22", "-fpch-instantiate-templates"] + _CLANG_TARGET + _COMPILE + _CLANG_CXX + mode
    header = _precompile(ctx, clang, command, ".pch")

    # Unvalidated, so that one serves every level of optimisation and visibility.
    return _CLANG_CXX + ["-include-pch", header + ".pch", "-Xclang", "-fno-validate-pch"]

def _toolchains_impl(ctx):
    clang = ctx.getenv("OPSERVE_CLANG")
    if not clang:
        fail("OPSERVE_CLANG is not set: run Bazel through ./dev")
    cxx_flags = {"release": _with_precompiled_header(ctx, clang, ["-O2"])}
    for name in ["address", "thread"]:
        mode = ["-fsanitize=" + name, "-D_GLIBCXX_ASSERTIONS"]
        cxx_flags[name] = mode + _with_precompiled_header(ctx, clang, mode)
    values = {
        "CLANG": clang,
        "CLANG_CXX_FLAGS": cxx_flags,
        "CLANG_TARGET_FLAGS": _CLANG_TARGET,
        "COMPILE_FLAGS": _COMPILE,
    }
    ctx.file("defs.bzl", "".join(["%s = %r\n" % item for item in values.items()]))
    gcc = [PREFIX + "/bin/x86_64-conda-linux-gnu-gcc", "-fno-canonical-system-headers"]
    header = _precompile(ctx, clang, gcc + _COMPILE + ["-std=c++20", "-O2", "-fstack-protector-strong", "-U_FORTIFY_SOURCE"], ".gch")
    ctx.template("compile", Label("//tools:compile.sh"), {
        "@CLANG@": " ".join([clang + "/bin/clang-22"] + _CLANG_TARGET + cxx_flags["release"]),
        "@GCC@": " ".join(gcc),
        "@GCC_HEADER@": " ".join(["-include", header] + ["-D" + name for name in _DEFINES]),
    })
    ctx.symlink(Label("//tools:toolchains.BUILD"), "BUILD")

toolchains_repository = repository_rule(implementation = _toolchains_impl)
