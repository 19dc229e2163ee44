load("@conda//:defs.bzl", "PREFIX")
load("//tests/support:defs.bzl", "pytest_test")

pytest_test(
    name = "python_test",
    srcs = glob(["*.py"]),
    args = ["client/python/examples"],
    data = [
        "//docs:python.md",
        "//proto/opserve/infer/v1:infer_files",
        "//proto/opserve/models/v1:models_files",
        "//proto/opserve/outline/v1:outline_files",
        "//proto/opserve/v1:diagnosis_files",
        "//proto/opserve/v1:service_files",
        "//proto/opserve/v1:tuning_files",
        "//tests/client/lib/files",
        "//tests/workloads",
        "//tools:python_stubs.py",
    ],
    env = {"PROTOC": PREFIX + "/bin/protoc"},
)
