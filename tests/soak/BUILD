load("//tests/support:defs.bzl", "pytest_test")

# The soak itself is `./dev soak`. This checks its clients and its checks.
pytest_test(
    name = "soak_test",
    srcs = glob(["*.py"]),
    env = {"OPENBLAS_NUM_THREADS": "1"},
)
