load(":defs.bzl", "pytest_test")

exports_files(["run_pytest.sh"])

filegroup(
    name = "harness",
    srcs = glob(
        ["*.py"],
        exclude = ["test_*.py"],
    ),
    visibility = ["//:tests"],
)

pytest_test(
    name = "harness_test",
    srcs = ["test_harness.py"],
)
