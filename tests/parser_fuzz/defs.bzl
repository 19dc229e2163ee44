"""A parser's fuzzer."""

def fuzzer(name, deps, data = []):
    """Makes NAME_fuzzer, for `./dev fuzz`, and NAME_test from NAME.cc, which defines target.h."""
    native.cc_library(
        name = name,
        srcs = [name + ".cc"],
        deps = [":target"] + deps,
        alwayslink = True,
    )
    native.cc_binary(
        name = name + "_fuzzer",
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name, ":libfuzzer"],
    )
    native.cc_test(
        name = name + "_test",
        data = data,
        deps = [name, ":seeds_test"],
    )
