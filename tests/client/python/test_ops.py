import operator
import pickle
import pydoc

import grpc
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opserve
from opserve import Client, Init, InvalidArgumentError, ops

X = np.float32([[3, 1, 2, 0], [4, 7, 6, 5]])


def test_every_listed_op_is_an_attribute(client):
    names = list(client.ops)
    assert {"MaxPool", "onnx.MaxPool", "onnx.microsoft.Attention"} <= set(names)
    for name in names:
        assert operator.attrgetter(name)(client.ops).name == name
    assert {"MaxPool", "onnx"} <= set(dir(client.ops)) and "TopK" in dir(client.ops.onnx)


def test_a_server_that_lists_no_schema_is_refused(monkeypatch):
    with Client() as client:
        old = opserve.messages.ListOpsResponse(ops=[{"name": "Concat", "inputs": ["x..."]}])
        monkeypatch.setattr("opserve._call.Call.invoke", lambda *_, **__: old)
        with pytest.raises(opserve.FailedPreconditionError, match="older than this client"):
            client.ops.Concat([X, X])
        monkeypatch.undo()


def test_help_lists_the_attributes(client):
    assert "pad_dim_size: an integer" in pydoc.render_doc(client.ops.Padding)


def test_an_unknown_op_gets_a_suggestion(client):
    assert not hasattr(client.ops, "Nonsense")
    with pytest.raises(opserve.UnknownOpError, match="did you mean ReLU") as caught:
        ops.relu(client.tensor(X))
    assert (caught.value.reason, caught.value.op) == ("UNKNOWN_OP", "relu")


def test_the_modules_ops_need_a_tensor():
    with pytest.raises(InvalidArgumentError, match=r"client\.ops\.ReLU"):
        ops.ReLU(X)


def test_several_outputs_come_as_a_tuple(client):
    left, right = client.ops.Split(X, axis=1, output_num=2)
    assert_array_equal([left, right], np.split(X, 2, axis=1))
    values, indices = client.ops.onnx.TopK(X, [1])
    assert_array_equal(values, [[3], [7]])
    assert_array_equal(indices, [[0], [1]])


def test_an_op_of_many_inputs_takes_them_in_a_list_too(client):
    x = client.tensor(X)
    assert_array_equal(ops.Concat([x, -x]), np.concatenate([X, -X]))
    assert_array_equal(client.ops.onnx.Sum((X, X, X)), 3 * X)


def test_optional_outputs_come_when_asked_for(client):
    pool = client.ops.onnx.MaxPool
    assert_array_equal(pool(X[None], kernel_shape=[4]), [[[3], [7]]])
    _, indices = pool(X[None], kernel_shape=[4], output_count=2)
    assert_array_equal(indices, [[[0], [5]]])


def test_none_leaves_an_input_or_an_attribute_out(client):
    assert_array_equal(client.ops.onnx.Clip(X.astype("int8"), None, 2), np.minimum(X, 2))
    assert_array_equal(client.ops.Conv2D(X[None, None], [[[[2]]]], None, stride=None), [[2 * X]])


def test_pythons_numbers_suit_the_input_that_they_fill(client):
    half = client.tensor(X, "float16")
    assert_array_equal(ops.onnx.Reshape(half, [4, 2]), X.reshape(4, 2))
    assert_array_equal(ops.Gather(half, [1, 0]), X[::-1])
    assert_array_equal(ops.onnx.Resize(half, None, [1, 2]), X.repeat(2, axis=1))
    assert_array_equal(ops.onnx.Where(half > 3, 0, half), np.where(X > 3, 0, X))
    assert_array_equal(ops.onnx.ReduceSum(half, []), [[28]])
    assert_array_equal(client.ops.onnx.Range(0, 5, 2), [0, 2, 4])
    assert_allclose(ops.onnx.Pow(client.tensor([2], "float64"), 0.1), [2**0.1], rtol=1e-14)


def test_attributes_may_be_numpys(client):
    y = client.ops.ReduceSum(X, axis=np.int8(1), keep_dims=np.True_)
    assert_array_equal(y, X.sum(1, keepdims=True))
    assert_array_equal(
        client.ops.Pad(X, paddings=np.array([[0, 1], [2, 0]])), np.pad(X, [(0, 1), (2, 0)])
    )
    assert (
        client.ops.Cast(X, dtype=np.uint8).dtype
        == client.ops.Cast(X, dtype="uint8").dtype
        == "uint8"
    )


@pytest.mark.parametrize("value", ["diagonal", {"a": 1}, [None], b"same"])
def test_an_error_says_which_attribute(client, value):
    with pytest.raises(InvalidArgumentError, match="pad_mode") as caught:
        client.ops.MaxPool(X[None, None], pad_mode=value)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.reason, error.op, error.attribute) == ("INVALID_ATTRIBUTE", "MaxPool", "pad_mode")
    assert error.code == grpc.StatusCode.INVALID_ARGUMENT
    assert str(error) == str(caught.value)


def test_each_code_has_its_class(client):
    with pytest.raises(InvalidArgumentError) as caught:
        client.tensor(X) + [1, 2, 3]
    assert caught.value.reason == "SHAPE_MISMATCH"
    with pytest.raises(opserve.ResourceExhaustedError):
        client.tensor(Init("zero", (2**23, 2**23)))
    with pytest.raises(opserve.DeadlineExceededError) as caught, opserve.options(timeout=0):
        client.tensor(X)
    assert caught.value.reason == "DEADLINE_EXCEEDED"
    assert_array_equal(client.tensor(X), X)


def test_options_nest_and_reach_operators(client):
    with Client(client.address, precision="force_fp16", timeout=float("inf")) as half:
        x = half.tensor([300.0])
        assert (x * x).item() == np.inf
        with (
            opserve.options(precision="strict"),
            opserve.options(backend="reference", timeout=None),
        ):
            y = x * x
        assert (y.item(), y.stats.backend) == (90000, "reference")
        assert (x * x).stats.precision == "force_fp16"


def test_a_misspelt_option_is_refused(client):
    with pytest.raises(TypeError, match="no option 'precison'"):
        Client(client.address, precison="tf32")
    with pytest.raises(TypeError, match="no option 'back_end'"), opserve.options(back_end="cpu"):
        pass


def test_the_schema_is_listed_in_typed_fields_and_in_words(client):
    pool, reduce, loop = (client._catalogue[n] for n in ("MaxPool", "onnx.ReduceSum", "onnx.Loop"))
    stride, pad_mode = (
        next(a for a in pool.attributes if a.name == name) for name in ("stride", "pad_mode")
    )
    assert (stride.kind, stride.min, stride.count, stride.or_one) == ("integers", 1, 2, True)
    assert stride.type == "an integer or a list of 2 integers from 1 to 2^31 - 1"
    assert (stride.default_value, stride.mindspore_name) == ("[1, 1]", "strides")
    assert (pad_mode.kind, pad_mode.choices) == ("choice", ["valid", "same"])
    assert not pad_mode.HasField("min")

    data, axes = reduce.typed_inputs
    assert (data.role, data.dtypes, data.is_optional) == ("data", [], False)
    assert (axes.role, axes.dtypes, axes.is_optional) == ("exact", ["int32", "int64"], True)
    assert reduce.inputs == ["data", "[axes: index]"]
    assert (reduce.family, reduce.domain.edges) == ("reduction", "outlier")
    assert loop.subgraphs == ["body"] and loop.outputs[0].is_variadic


def test_control_flow_has_no_eager_call(client):
    with pytest.raises(InvalidArgumentError, match="subgraph|then_branch"):
        client.ops.onnx.If(client.tensor(np.array(True))).numpy()
