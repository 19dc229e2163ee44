package(default_testonly = True)

cc_library(
    name = "fake_accelerator",
    srcs = ["fake_accelerator.cc"],
    hdrs = ["fake_accelerator.h"],
    deps = ["//kernels/reference"],
)

cc_library(
    name = "engine_testing",
    srcs = ["engine_testing.cc"],
    hdrs = ["engine_testing.h"],
    visibility = ["//:tests"],
    deps = [
        ":fake_accelerator",
        "//kernels/cpu:backend",
        "//kernels/engine",
        "//kernels/reference",
        "//tests/support:graph_testing",
        "//tests/support:status_testing",
    ],
)

cc_library(
    name = "attention_networks",
    srcs = ["attention_networks.cc"],
    hdrs = ["attention_networks.h"],
    visibility = ["//:tests"],
    deps = [":engine_testing"],
)

cc_test(
    name = "engine_test",
    srcs = [
        "accelerator_test.cc",
        "attention_test.cc",
        "caching_test.cc",
        "control_flow_test.cc",
        "fusion_test.cc",
        "onnx_operands_test.cc",
        "recurrent_test.cc",
        "stages_test.cc",
        "transform_test.cc",
        "validation_test.cc",
    ],
    deps = [
        ":attention_networks",
        ":engine_testing",
        "//kernels/cpu:backend",
        "//kernels/engine:plan_cache",
        "//kernels/engine:rows",
        "//kernels/engine:stage_cursor",
        "//kernels/ops:registry",
        "//kernels/reference",
        "//tests/support:awkward_values",
    ],
)

cc_test(
    name = "property_test",
    srcs = [
        "awkward_values_test.cc",
        "every_op_network_test.cc",
        "random_network_test.cc",
        "random_ops_test.cc",
    ],
    deps = [
        ":engine_testing",
        "//kernels/compiler/lower",
        "//kernels/ops:registry",
        "//tests/kernels/ops:page",
        "//tests/support:awkward_values",
    ],
)

cc_test(
    name = "segments_test",
    size = "small",
    srcs = ["segments_test.cc"],
    deps = [
        ":fake_accelerator",
        "//kernels/backend:yield_point",
        "//kernels/compiler/placement",
        "//kernels/ir:builder",
        "//kernels/runtime:execution_slot",
        "//tests/support:status_testing",
    ],
)
