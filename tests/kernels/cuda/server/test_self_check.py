"""The check at start-up, with a fault planted in each family of kernels in turn."""

import fnmatch
import re

import numpy as np
import opserve
import pytest

# What the harness calls each family's work.
WORK = {
    "copy": "*LaunchCopy(*",
    "transpose": "*LaunchTranspose(*",
    "pad": "*LaunchFill(*PadArgs*",
    "gather": "*LaunchFill(*GatherArgs*",
    "float-map": "*map.cu*FloatMachine*",
    "general-map": "*map.cu*GeneralMachine*",
    "float-reduce": "*reduce.cu*FloatMachine*",
    "general-reduce": "*reduce.cu*GeneralMachine*",
    "halving-pool": "*::HalvingMaxPoolKernel*",
    "pool": "*::PoolKernel*",
    "sort": "*sort.cu*",
    "scatter": "*scatter.cu*",
    "suppress": "*suppress.cu*",
    "cumsum": "*cumsum.cu*",
    "special": "*special.cu*",
    "rows": "*rows.cu*",
    "attention": "*attention.cu*",
    "recurrent": "*recurrent.cu*",
    "random": "*random_bits.cu*",
    "few-channel-conv": "*few_channel.cu*",
    "tensor-core-conv": "*tensor_core.cu*",
    "depthwise-conv": "*depthwise.cu*",
    "cudnn": "cudnn *",
    "direct-conv": "*direct.cu*",
    "deformable-conv": "*deform.cu*",
    "cublaslt": "cublasLt *",
    "cublaslt-narrow": "cublasLt * narrow",
    "cublaslt-gelu": "cublasLt * gelu",
    "tiled-matmul": "*tiled.cu*",
    "generated": "generated kernel",
}
DEPENDENTS = {
    "copy": {"scatter"},
    "sort": {"scatter", "suppress"},
    "cublaslt": {"cublaslt-narrow", "cublaslt-gelu"},
    "float-map": {"generated"},
}


def calls_of_every_family(ops):
    """On small whole numbers, so that every back end gives the same bits."""
    random, onnx = np.random.default_rng(0), ops.onnx

    def draw(*shape, dtype=np.float32):
        return random.integers(1, 5, shape).astype(dtype)

    x, image = draw(13, 14), draw(1, 8, 4, 8)
    boxes = np.array([[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6], [7, 7, 9, 9]]], np.float32)
    return [
        onnx.Concat(x, x, axis=1),
        onnx.Transpose(x),
        onnx.Pad(x, np.array([1, 1, 0, 0])),
        onnx.Gather(x, np.array([3, 0])),
        onnx.Mul(x, x),
        onnx.Mul(draw(9, dtype=np.int64), draw(9, dtype=np.int64)),
        onnx.ReduceSum(x, np.array([1])),
        onnx.ReduceSum(draw(9, 9, dtype=np.int64), np.array([1])),
        onnx.MaxPool(image, kernel_shape=[2, 2], strides=[2, 2]),
        onnx.MaxPool(image, kernel_shape=[3, 3]),
        onnx.TopK(x, np.array([4]))[1],
        onnx.ScatterND(x, np.array([[12], [2]]), draw(2, 14)),
        onnx.NonMaxSuppression(boxes, draw(1, 1, 4), np.array([3]), np.array([0.5], np.float32)),
        onnx.CumSum(x, np.array(1)),
        ops.Lgamma(np.array([1, 2], np.float32)),
        onnx.Softmax(np.ones((3, 4), np.float32)),
        onnx.RNN(draw(2, 1, 3), draw(1, 4, 3), draw(1, 4, 4), activations="Relu"),
        onnx.Conv(draw(1, 3, 5, 5), draw(4, 3, 3, 3)),
        onnx.Conv(draw(1, 3, 5, 5, dtype=np.float16), draw(4, 3, 3, 3, dtype=np.float16)),
        onnx.Conv(image, draw(8, 1, 3, 3), group=8),
        onnx.Conv(image, draw(8, 8, 3, 3)),
        onnx.Conv(image, draw(8, 8, 3, 3), strides=[70_000, 1]),
        ops.DeformableConv2D(
            image,
            draw(2, 8, 1, 1),
            draw(1, 3, 4, 8),
            kernel_size=[1, 1],
            strides=[1] * 4,
            padding=[0] * 4,
        ),
        onnx.MatMul(x, draw(14, 8)),
        onnx.MatMulInteger(draw(3, 8, dtype=np.int8), draw(8, 4, dtype=np.int8)),
        onnx.microsoft.MultiHeadAttention(draw(1, 3, 4), draw(1, 1, 4), draw(1, 1, 4), num_heads=1),
        onnx.MatMul(draw(3, 4, dtype=np.int64), draw(4, 5, dtype=np.int64)),
    ]


def assert_right_answers(server):
    results = {}
    for backend in "auto", "reference":
        with opserve.Client(server.grpc, backend=backend) as client:
            results[backend] = [y.numpy().tolist() for y in calls_of_every_family(client.ops)]
    assert results["auto"] == results["reference"]


def disabled_kernels(server):
    with opserve.Client(server.grpc) as client:
        (cuda,) = (backend for backend in client.info().backends if backend.name == "cuda")
        return dict(cuda.disabled_kernels)


def warnings(server):
    return [line for line in server.log().splitlines() if re.search(r"\bwarn(ing)?\b", line)]


def test_every_family_is_planted_in(start_on_harness):
    server = start_on_harness("--disable-kernel=nonsense", ready=False)
    assert server.wait() == 2
    listed = re.search(r"\{(.*)\}", server.log())[1].split(",")
    assert sorted(listed) == sorted([*WORK, "graphs"])


def test_with_no_fault_nothing_is_off_and_the_calls_reach_every_family(start_on_harness, tmp_path):
    server = start_on_harness(EMU_TRACE_FILE=tmp_path / "trace")
    assert (disabled_kernels(server), warnings(server)) == ({}, [])
    (tmp_path / "trace").unlink()
    assert_right_answers(server)
    names = (tmp_path / "trace").read_text().splitlines()
    unreached = [family for family, glob in WORK.items() if not fnmatch.filter(names, glob)]
    # No op lowers to the first. test_transformers.py has networks that reach the others.
    assert unreached == ["random", "cublaslt-gelu", "generated"]


@pytest.mark.parametrize("family", WORK)
def test_a_family_with_wrong_results_is_named_and_replaced(start_on_harness, cli, family):
    server = start_on_harness(EMU_FAULTY=WORK[family], EMU_FAULT="wrong")
    disabled = disabled_kernels(server)
    assert set(disabled) == {family, *DEPENDENTS.get(family, ())}
    assert "the self-check failed" in disabled[family]
    assert any(f"family {family} is off" in line for line in warnings(server))
    assert f'opserve_kernel_disabled{{backend="cuda",family="{family}"}} 1' in server.scrape()
    assert f"{family} is off" in cli("info", "--server", server.grpc).stdout
    assert_right_answers(server)


@pytest.mark.parametrize(
    ("family", "fault", "off", "reason"),
    [
        ("pad", "overrun", "pad", "wrote outside its output"),
        ("cudnn", "overrun", "cudnn", "wrote outside its output"),
        ("cudnn", "refuse", "cudnn", "EXECUTION_FAILED"),
        ("cublaslt", "refuse", "cublaslt", "EXECUTION_FAILED"),
        ("float-map", "refuse", "float-map", "cudaErrorInvalidConfiguration"),
        ("cublaslt", "wrong_in_graphs", "graphs", "on cublaslt"),
    ],
)
def test_other_kinds_of_fault(start_on_harness, family, fault, off, reason):
    server = start_on_harness(EMU_FAULTY=WORK[family], EMU_FAULT=fault)
    disabled = disabled_kernels(server)
    assert set(disabled) == {off, *DEPENDENTS.get(off, ())} and reason in disabled[off]
    assert_right_answers(server)


@pytest.mark.parametrize(
    ("dtypes", "off"),
    [("float16", {"cublaslt-gelu"}), ("*", {"cublaslt", *DEPENDENTS["cublaslt"]})],
)
def test_a_library_may_decline_some_cases_but_not_all(start_on_harness, dtypes, off):
    server = start_on_harness(EMU_FAULTY=f"cublasLt heuristics {dtypes}", EMU_FAULT="decline")
    assert set(disabled_kernels(server)) == off
    assert any("could not run" in line and "float16" in line for line in warnings(server))
    assert_right_answers(server)


def test_a_fault_that_loses_the_device_leaves_the_cpu_and_advice(start_on_harness):
    fault = {"EMU_FAULTY": WORK["cudnn"], "EMU_FAULT": "illegal"}
    server = start_on_harness(backend="auto", **fault)
    (warning,) = warnings(server)
    assert "serving from the CPU" in warning and "--disable-kernel cudnn" in warning
    assert_right_answers(server)

    server = start_on_harness("--disable-kernel", "cudnn", **fault)
    assert disabled_kernels(server) == {"cudnn": "--disable-kernel names it"}
    assert_right_answers(server)


def test_with_every_family_off_the_cpu_answers_unless_fallback_is_forbidden(start_on_harness):
    server = start_on_harness(*(f"--disable-kernel={family}" for family in WORK))
    assert_right_answers(server)
    refused = pytest.raises(opserve.Error, match="family general-map is off")
    with opserve.Client(server.grpc, forbid_fallback=True) as client, refused:
        client.ops.Neg([1.0]).numpy()


@pytest.mark.parametrize(("machine", "warns"), [("old_gpu", 1), ("no_device", 0), ("no_driver", 0)])
def test_only_a_gpu_that_goes_unused_is_a_warning(start_on_harness, machine, warns):
    server = start_on_harness(backend="auto", EMU_MACHINE=machine)
    assert ["serving from the CPU" in line for line in warnings(server)] == [True] * warns
