# Files as people and other programs save them.

load("//tests/support:defs.bzl", "pytest_test")

pytest_test(
    name = "files_test",
    srcs = glob(["*.py"]),
)
