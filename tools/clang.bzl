"""The repository of clang, which builds for the sanitizers and the fuzzers."""

load("@conda//:defs.bzl", "PREFIX")

_TARGET = [
    "--target=x86_64-conda-linux-gnu",
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=%s/x86_64-conda-linux-gnu/sysroot" % PREFIX,
    "-pthread",
]

_COMPILE = _TARGET + ["-isystem%s/include" % PREFIX, "-DNDEBUG"]

_CXX = [
    "-std=c++20",
    "-fclang-abi-compat=17",  # Later versions mangle Abseil's templates otherwise than GCC.
    "-D_GLIBCXX_ASSERTIONS",
]

# Those that conda.BUILD gives the libraries in precompiled.h.
_DEFINES = ["FMT_SHARED", "PROTOBUF_USE_DLLS", "SPDLOG_COMPILED_LIB", "SPDLOG_FMT_EXTERNAL", "SPDLOG_SHARED_LIB"]

def _precompile(ctx, clang, sanitizer):
    """Returns the flags that use precompiled.h, which is compiled once for all checkouts."""
    header = ctx.path(Label("//tools:precompiled.h"))
    flags = _COMPILE + _CXX + ["-D" + name for name in _DEFINES] + ["-fPIC", "-fsanitize=" + sanitizer]

    # As with the libraries, a hash in the path is what invalidates cached actions.
    copy = "%s/precompiled/%d.h" % (clang, hash(ctx.read(header) + str(flags)) & 0xffffffff)
    result = ctx.execute([
        "bash",
        "-c",
        '[[ -e $2.pch ]] || { install -D "$1" "$2" && "${@:3}" -x c++-header "$2" -o "$2.pch"; }',
        "precompile",
        header,
        copy,
        clang + "/bin/clang-22",
        "-fpch-instantiate-templates",
    ] + flags)
    if result.return_code != 0:
        fail(result.stderr)

    # Unvalidated, so that one serves every level of optimisation and visibility.
    return ["-include-pch", copy + ".pch", "-Xclang", "-fno-validate-pch"]

def _clang_impl(ctx):
    clang = ctx.getenv("OPSERVE_CLANG")
    if not clang:
        fail("OPSERVE_CLANG is not set: run Bazel through ./dev")
    values = {
        "CLANG": clang,
        "COMPILE_FLAGS": _COMPILE,
        "CXX_FLAGS": {name: _CXX + _precompile(ctx, clang, name) for name in ["address", "thread"]},
        "TARGET_FLAGS": _TARGET,
    }
    ctx.file("defs.bzl", "".join(["%s = %r\n" % item for item in values.items()]))
    ctx.symlink(Label("//tools:clang.BUILD"), "BUILD")

clang_repository = repository_rule(implementation = _clang_impl)
