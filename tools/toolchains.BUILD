# The compilers of environment.yml and clang.yml, on the libraries of the former.

load("@conda//:defs.bzl", "PREFIX")
load("@opserve//tools:cc_toolchain.bzl", "cc_toolchain_of")
load(":defs.bzl", "CLANG", "CLANG_CXX_FLAGS", "CLANG_TARGET_FLAGS", "COMPILE_FLAGS")

LINK_FLAGS = ["-pthread", "-L%s/lib" % PREFIX, "-Wl,-rpath,%s/lib" % PREFIX, "-Wl,--as-needed"]

cc_toolchain_of(
    name = "release",
    compile_flags = COMPILE_FLAGS + [
        "-Wall",
        "-Wextra",
        "-Wno-missing-field-initializers",  # designated initializers leave defaults out
        "-fstack-protector-strong",
    ],
    cxx_flags = ["-std=c++20"],
    dbg_compile_flags = ["-g"],
    driver = "compile",
    link_flags = LINK_FLAGS + ["-B%s/bin" % CLANG, "-fuse-ld=lld", "-Wl,-z,relro,-z,now"],
    link_libs = ["-lstdc++", "-lm"],
    opt_compile_flags = ["-O2", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
)

SANITIZERS = {
    "address": [
        "-fsanitize=address,undefined",
        "-fno-sanitize=vptr",  # It needs type information that the prebuilt libraries hide.
        "-fno-sanitize-recover=all",
    ],
    "thread": ["-fsanitize=thread"],
}

[cc_toolchain_of(
    name = name,
    compile_flags = CLANG_TARGET_FLAGS + COMPILE_FLAGS + flags + [
        "-gline-tables-only",
        "-fno-omit-frame-pointer",
        "-w",  # The release build and clang-tidy give the warnings.
    ],
    cxx_flags = CLANG_CXX_FLAGS[name],
    driver = CLANG + "/bin/clang-22",
    link_flags = CLANG_TARGET_FLAGS + LINK_FLAGS + flags + [
        "--driver-mode=g++",
        "--ld-path=%s/bin/ld.lld" % CLANG,
    ],
) for name, flags in SANITIZERS.items()]
