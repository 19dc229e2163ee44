load("//tests/support:defs.bzl", "pytest_test")

pytest_test(
    name = "compatibility_test",
    srcs = glob(["*.py"]),
    data = [
        "ops.json",
        "protocols.binpb",
        "//:buf.yaml",
        "//proto/grpc/health/v1:health_files",
        "//proto/inference:service_files",
        "//proto/opserve/infer/v1:infer_files",
        "//proto/opserve/models/v1:models_files",
        "//proto/opserve/outline/v1:outline_files",
        "//proto/opserve/v1:diagnosis_files",
        "//proto/opserve/v1:service_files",
        "//proto/opserve/v1:workload_files",
    ],
)
