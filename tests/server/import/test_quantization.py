"""Integers of 2 and 4 bits inside a model, and the dtypes and plans of quantised models."""

import numpy as np
import opserve
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto as Proto
from onnx import helper, numpy_helper

node = helper.make_node
RANGES = {Proto.INT4: (-8, 7), Proto.UINT4: (0, 15), Proto.INT2: (-2, 1), Proto.UINT2: (0, 3)}
narrow_types = pytest.mark.parametrize("narrow", RANGES, ids=Proto.DataType.Name)
STEPS = np.arange(-20, 21, dtype=np.float32)


def tensor(name, values, element_type=Proto.FLOAT):
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    return numpy_helper.from_array(np.asarray(values).astype(dtype), name)


def microsoft(op, inputs, outputs, **attrs):
    return node(op, inputs, outputs, domain="com.microsoft", **attrs)


@pytest.fixture
def load(opserve_client):
    def load_model(nodes, x, *weights):
        declared = helper.make_tensor_value_info(
            "x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )
        y = helper.make_empty_tensor_value_info("y")
        graph = helper.make_graph(nodes, "test", [declared], [y], weights)
        opsets = [helper.make_opsetid("", 25), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets)
        return opserve_client.load_onnx(model.SerializeToString())

    return load_model


@pytest.fixture
def run(load):
    return lambda nodes, x, *weights: load(nodes, x, *weights).run(x).outputs["y"]


@narrow_types
@pytest.mark.parametrize("is_raw", [True, False])
def test_packed_weights_of_an_odd_count_are_read(run, narrow, is_raw):
    low, high = RANGES[narrow]
    values = [*range(low, high + 1), low]
    w = (
        tensor("w", values, narrow)
        if is_raw
        else helper.make_tensor("w", narrow, [len(values)], values)
    )
    y = run([node("DequantizeLinear", ["w", "x"], ["y"])], np.array(0.5, np.float32), w)
    assert_array_equal(y, np.array(values) / 2)


def test_packed_weights_that_are_cut_off_are_refused(load):
    w = Proto(name="w", data_type=Proto.INT4, dims=[1 << 40], raw_data=b"ab")
    with pytest.raises(opserve.Error, match=r"packed int4.* bytes, got 2"):
        load([node("DequantizeLinear", ["w", "x"], ["y"])], STEPS, w)


@narrow_types
@pytest.mark.parametrize(
    "source", ["initializer", "constant", "reshaped", "cast", "cast_like", "filled", "attribute"]
)
def test_quantising_saturates_to_the_narrow_type(run, narrow, source):
    makers = {
        "initializer": [node("Identity", ["zero"], ["z"])],
        "constant": [node("Constant", [], ["z"], value=tensor("", 0, narrow))],
        "reshaped": [node("Reshape", ["zero", "shape"], ["z"])],
        "cast": [node("Cast", ["real"], ["z"], to=narrow)],
        "cast_like": [node("CastLike", ["real", "zero"], ["z"])],
        "filled": [node("ConstantOfShape", ["shape"], ["z"], value=tensor("", [0], narrow))],
    }
    if source == "attribute":
        nodes = [node("QuantizeLinear", ["x", "one"], ["q"], output_dtype=narrow)]
    else:
        nodes = [*makers[source], node("QuantizeLinear", ["x", "one", "z"], ["q"])]
    nodes.append(node("DequantizeLinear", ["q", "one"], ["y"]))
    weights = tensor("zero", 0, narrow), tensor("real", 0), tensor("shape", [1], Proto.INT64)
    assert_array_equal(run(nodes, STEPS, tensor("one", 1), *weights), STEPS.clip(*RANGES[narrow]))


@narrow_types
def test_a_cast_keeps_the_lowest_bits(run, narrow):
    nodes = [node("Cast", ["x"], ["n"], to=narrow), node("Cast", ["n"], ["y"], to=Proto.INT32)]
    want = STEPS.astype(np.int32).astype(helper.tensor_dtype_to_np_dtype(narrow))
    assert_array_equal(run(nodes, STEPS), want.astype(np.int32))


def test_onnx_runtimes_spellings_load(run):
    nodes = [
        microsoft("QuantizeLinear", ["x", "s", "z"], ["q"]),
        microsoft("DequantizeLinear", ["q", "s", "z"], ["y"]),
    ]
    y = run(nodes, STEPS, tensor("s", 1), tensor("z", 3, Proto.UINT4))
    assert_array_equal(y, STEPS.clip(-3, 12))


def test_a_gathered_table_of_uint4_is_not_taken_for_packed_bytes(run):
    table = tensor("t", [[1, 2, 15], [4, 5, 6]], Proto.UINT4)
    nodes = [microsoft("GatherBlockQuantized", ["t", "x", "s"], ["y"], block_size=16)]
    y = run(nodes, np.array([1, 0]), table, tensor("s", [[2], [10]]))
    assert_array_equal(y, [[40, 50, 60], [2, 4, 30]])


def branches(*nodes):
    graph = helper.make_graph(nodes, "b", [], [helper.make_empty_tensor_value_info("r")])
    return node("If", ["c"], ["y"], then_branch=graph, else_branch=graph)


def test_a_branch_knows_the_width_of_what_it_captures(run):
    choice = branches(
        node("QuantizeLinear", ["x", "s", "z"], ["q"]), node("Cast", ["q"], ["r"], to=Proto.FLOAT)
    )
    weights = tensor("c", True, Proto.BOOL), tensor("s", 1), tensor("z", 0, Proto.INT4)
    assert_array_equal(run([choice], STEPS, *weights), STEPS.clip(-8, 7))


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (branches(node("Identity", ["z"], ["r"])), "fewer than 8 bits"),
        (node("QuantizeLinear", ["x", "x", "z"], ["y"], output_dtype=Proto.INT8), "output_dtype"),
        (node("QuantizeLinear", ["x", "x"], ["y"], output_dtype=Proto.FLOAT8E5M2), "float8e5m2"),
    ],
)
def test_what_would_lose_its_type_is_refused(load, faulty, message):
    with pytest.raises(opserve.Error, match=message):
        load([faulty], STEPS, tensor("c", True, Proto.BOOL), tensor("z", 0, Proto.INT4))


def test_later_nodes_see_the_dtypes_of_quantised_results(run):
    """The importer checks each node's dtypes, so a wrong guess would refuse the model."""
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "s", "z"]),
        node("MatMulInteger", ["q", "w", "z"], ["sums"], name="product"),
        node("Add", ["sums", "bias"], ["biased"]),
        node("DequantizeLinear", ["biased", "s"], ["real"], output_dtype=Proto.FLOAT16),
        node("Add", ["real", "half"], ["shifted"]),
        node("QuantizeLinear", ["shifted", "half"], ["steps"]),
        node("Add", ["steps", "z"], ["y"]),
    ]
    weights = [
        tensor("w", [[1], [1]], Proto.INT8),
        tensor("bias", 2, Proto.INT32),
        tensor("half", 0.5, Proto.FLOAT16),
    ]
    # The scale is 1 and the zero point 100, so y is (55 + 2 + 0.5) / 0.5 + 100.
    assert_array_equal(run(nodes, np.array([[-100, 155]], np.float32), *weights), [[215]])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("batch", "columns"), [(1, 97), (16, 96), (16, 5)])
def test_weights_in_blocks_are_not_widened_by_a_step_of_their_own(
    load, bits, has_zero_points, batch, columns
):
    rows, blocks = 1000, 63
    random = np.random.default_rng(bits)
    packed = random.integers(0, 256, (columns, blocks, 2 * bits))
    zeros = random.integers(0, 256, (columns, -(-blocks * bits // 8)))
    scales = random.random((columns, blocks), np.float32) / 2**bits
    x = random.standard_normal((batch, rows), np.float32)
    inputs = ["x", "b", "s", "z" if has_zero_points else ""]
    network = load(
        [microsoft("MatMulNBits", inputs, ["y"], K=rows, N=columns, bits=bits, block_size=16)],
        x,
        tensor("b", packed, Proto.UINT8),
        tensor("s", scales),
        tensor("z", zeros, Proto.UINT8),
    )

    def unpack(values):
        return (values[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(columns, -1)

    zero = unpack(zeros)[:, :blocks].repeat(16, 1) if has_zero_points else 2 ** (bits - 1)
    weights = ((unpack(packed) - zero) * scales.repeat(16, 1))[:, :rows]
    assert_allclose(network.run(x, backend="cpu").outputs["y"], x @ weights.T, atol=1e-3)
    # Too few columns for the kernel of packed weights are widened while compiling.
    name = "MatMul" if columns == 5 else "BlockQuantizedMatMul"
    assert [step.name for step in network.explain(x, backend="cpu").steps] == [name]


def test_weights_with_a_short_last_block_are_widened_once_too(load):
    x = np.ones((16, 100), np.float32)
    nodes = [
        node("DequantizeLinear", ["w", "s"], ["real"], axis=0, block_size=32),
        node("MatMul", ["x", "real"], ["y"]),
    ]
    scales = tensor("s", np.arange(1, 5).repeat(64).reshape(4, 64))
    network = load(nodes, x, tensor("w", np.full((100, 64), -3), Proto.INT4), scales)
    assert_array_equal(network.run(x, backend="cpu").outputs["y"], -3 * (32 * 6 + 4 * 4))
    assert [step.name for step in network.explain(x, backend="cpu").steps] == ["MatMul"]
