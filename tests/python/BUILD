load("@conda//:defs.bzl", "PREFIX")

sh_test(
    name = "python_test",
    srcs = ["run_tests.sh"],
    data = glob(["*.py"]) + [
        "//:programs",
        "//client/python",
        "//docs:python.md",
        "//proto/opserve/models/v1:models_files",
        "//proto/opserve/outline/v1:outline_files",
        "//proto/opserve/v1:diagnosis_files",
        "//proto/opserve/v1:service_files",
        "//tests/client/files",
        "//tools:python_stubs.py",
    ],
    env = {"PROTOC": PREFIX + "/bin/protoc"},
    # Its path holds a hash of environment.yml, so a change there runs the tests again.
    env_inherit = ["OPSERVE_PYTHON"],
)
