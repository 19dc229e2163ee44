load(":defs.bzl", "pytest_test")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

exports_files(["run_pytest.sh"])

filegroup(
    name = "python",
    srcs = glob(
        ["*.py"],
        exclude = ["test_*.py"],
    ),
    visibility = ["//:tests"],
)

pytest_test(
    name = "python_test",
    srcs = ["test_support.py"],
)

cc_library(
    name = "status_testing",
    hdrs = ["status_testing.h"],
    deps = [
        "//kernels/core:status",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "forwarding_backend",
    hdrs = ["forwarding_backend.h"],
    deps = ["//kernels/backend"],
)

cc_library(
    name = "guarded_backend",
    srcs = ["guarded_backend.cc"],
    hdrs = ["guarded_backend.h"],
    deps = [":forwarding_backend"],
)

cc_library(
    name = "graph_testing",
    srcs = ["graph_testing.cc"],
    hdrs = ["graph_testing.h"],
    deps = [
        ":guarded_backend",
        "//kernels/backend",
        "//kernels/compiler/passes:inline_composites",
        "//kernels/compiler/placement",
        "//kernels/ir:builder",
        "//kernels/reference",
        "//kernels/runtime:execution_slot",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "awkward_values",
    srcs = ["awkward_values.cc"],
    hdrs = ["awkward_values.h"],
    deps = [":graph_testing"],
)

cc_library(
    name = "misleading_weights",
    srcs = ["misleading_weights.cc"],
    hdrs = ["misleading_weights.h"],
    deps = [":graph_testing"],
)
