# pip builds the package from pyproject.toml. This is for its tests.

filegroup(
    name = "python",
    srcs = glob([
        "examples/*.py",
        "opserve/*.binpb",
        "opserve/**/*.py",
        "opserve/*.pyi",
    ]),
    visibility = ["//:tests"],
)
