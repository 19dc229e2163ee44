cc_test(
    name = "service_test",
    srcs = [
        "process_test.cc",
        "service_test.cc",
        "service_testing.cc",
        "service_testing.h",
    ],
    data = ["//server/main:opserved"],
    deps = [
        "//proto/opserve/v1:service",
        "//proto/wire:status",
        "//tests/e2e:server_process",
        "//tests/support:status_testing",
    ],
)
