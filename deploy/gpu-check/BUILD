# What ./dev gpu-bundle installs.
filegroup(
    name = "programs",
    testonly = True,
    srcs = [
        "//deploy:release",
        "//tests/kernels/cuda:kernel_tests",
    ],
)

filegroup(
    name = "scripts",
    srcs = glob(["*.py"]),
    visibility = ["//:tests"],
)
