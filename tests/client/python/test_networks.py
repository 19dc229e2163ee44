import collections
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opserve import Client, Init, InvalidArgumentError, NotFoundError, PrivateServer, ops, vmap

X = np.float32([[1, -2, 3], [-4, 5, 6]])
W = np.float32([[1, 0], [2, -1], [0, 3]])


def dense(x, w):
    return ops.ReLU(x @ w + 0.5)


def test_a_network_runs_on_new_inputs_in_one_run(client):
    network = client.trace(dense, Init("zero", (2, 3)), Init("zero", (3, 2)))
    expected = np.maximum(X @ W + 0.5, 0)
    assert (list(network.inputs), network.node_count) == (["x", "w"], 3)

    runs = client.info().counters["runs"]
    assert_array_equal(network(X, w=client.tensor(W)), expected)
    assert client.info().counters["runs"] == runs + 1

    run = network.run({"w": W.tolist(), "x": X}, backend="reference")
    assert_array_equal(*run.outputs.values(), expected)
    assert run.stats.backend == "reference"


def test_other_values_become_parameters_that_the_network_keeps(client):
    def trace():
        shared, array = client.tensor(W), W.copy()
        network = client.trace(lambda x: x @ shared + x @ (shared * 2) + x @ array, X)
        array[:] = 0
        return network

    network = trace()
    assert network.node_count == 5  # `shared * 2` was worked out while tracing.
    assert_array_equal(network(-X), -4 * X @ W)


def test_results_keep_their_structure(client):
    pair = collections.namedtuple("Pair", "same constant")
    constant = client.tensor([7])

    def function(x):
        left, right = ops.Split(x, output_num=2)
        return {"left": left, "again": left, "x": x, "more": [right, pair(x, constant)]}

    network = client.trace(function, X * 0)
    y = network(X)
    assert_array_equal([y["left"], y["again"], y["more"][0]], [X[:1], X[:1], X[1:]])
    assert_array_equal([y["x"], y["more"][1].same], [X, X])
    assert_array_equal(y["more"][1].constant, [7])
    assert_array_equal(network.run(X).outputs["left"], X[:1])


def test_only_dynamic_sizes_may_differ(client):
    network = client.trace(dense, X, W, dynamic={"x": 0})
    assert list(network.inputs["x"].shape) == [-1, 3]
    assert_array_equal(network(X[1:], W), np.maximum(X[1:] @ W + 0.5, 0))
    with pytest.raises(InvalidArgumentError) as caught:
        network(X, W[:, :1])
    assert caught.value.reason == "SHAPE_MISMATCH"


def test_indexing_follows_dynamic_sizes(client):
    network = client.trace(lambda *xs: xs[0][-1, ::-1] + xs[1][1:, None], X, W[:, 0], dynamic=True)
    assert list(network.inputs) == ["xs_0", "xs_1"]
    assert_array_equal(network(W, X[0, :2]), W[-1, ::-1] + X[0, 1:2, None])


def test_large_inputs_and_outputs(client):
    x = np.arange(1_500_000, dtype=np.int32)
    outputs = client.trace(lambda x: {"small": x[:2], "large": -x}, x * 0).run(x).outputs
    assert_array_equal(outputs["large"], -x)
    assert_array_equal(outputs["small"], [0, 1])


def test_explain_shows_the_fused_steps(client):
    network = client.trace(lambda x: ops.Tanh(x * 2 + 1), X)
    [step] = network.explain(X, backend="cpu", profile=True).steps
    assert list(step.nodes) == ["Mul.0", "Add.1", "Tanh.2"] and step.HasField("time_ms")
    assert_allclose(network(X), np.tanh(X * 2 + 1), rtol=1e-6)


def test_each_value_knows_its_line(client):
    network = client.trace(dense, X, W)
    line = inspect.getsourcelines(dense)[1] + 1
    assert network.sources["ReLU.2"] == f"test_networks.py:{line}"


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x[0, 0] > 0 else -x, "cannot be read"),
        (lambda x: x / (-x).shape[0], "depends on a dynamic size"),
        (lambda x: None, "must return one or more tensors"),
        (lambda x: (), "must return one or more tensors"),
        (lambda x: vmap(x.client.trace(ops.Neg, X[0]))(x), "cannot hold a vmap of another network"),
        (lambda x: x.client.trace(lambda y: y + x, X), "traced value"),
        (lambda x: x.client.trace(lambda y: x + y, X), "traced value"),
    ],
)
def test_what_a_network_cannot_hold_is_refused(client, function, words):
    with pytest.raises(InvalidArgumentError, match=words):
        client.trace(function, X, dynamic=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda x, n: ops.onnx.NonZero(x),
        lambda x, n: ops.Neg(ops.onnx.NonZero(x)).T,
        lambda x, n: ops.onnx.Slice(x, [0], n + 0),
        lambda x, n: ops.onnx.TopK(x, n)[0],
        lambda x, n: ops.onnx.Range(0, n[0], 1),
        lambda x, n: ops.onnx.ConstantOfShape(ops.onnx.Shape(ops.onnx.NonZero(x))),
    ],
)
@pytest.mark.parametrize("read", [lambda y: y.shape, len, list])
def test_a_shape_that_depends_on_data_cannot_be_read(client, make, read):
    with pytest.raises(InvalidArgumentError, match="on data"):
        client.trace(lambda x, n: read(make(x, n)) and x, X, np.int64([2]))


@pytest.mark.parametrize("read", [lambda y: y.ndim, lambda y: y[..., None]])
def test_a_rank_that_depends_on_data_cannot_be_read(client, read):
    with pytest.raises(InvalidArgumentError, match="this rank depends"):
        client.trace(lambda x: read(-ops.onnx.Squeeze(ops.onnx.NonZero(x))) is None or x, X)


def test_a_rank_can_be_read_where_only_sizes_vary(client):
    def ranks(x):
        found = ops.onnx.NonZero(x)
        assert found.ndim == ops.onnx.Reshape(-found, ops.onnx.Shape(found)).ndim == 2
        return x

    client.trace(ranks, X)


def test_the_network_follows_such_a_shape(client):
    network = client.trace(lambda x: ops.onnx.Shape(ops.onnx.NonZero(x))[1], X)
    assert network(np.maximum(X, 0)).item() == np.count_nonzero(np.maximum(X, 0))


def test_a_shape_that_follows_from_constants_and_fixed_shapes_can_be_read(client):
    def shapes(x, w):
        assert x[:, 1:].shape == ops.onnx.TopK(x, [2])[0].shape == (2, 2)
        assert ops.onnx.Reshape(x, ops.onnx.Shape(w) * 1).shape == W.shape
        assert ops.onnx.Gather(x, ops.onnx.ArgMax(w), axis=1).shape == (2, 1, 2)
        return x

    assert client.trace(shapes, X, W).node_count > 0


def test_a_tensor_that_outlives_the_trace_has_the_examples_value(client):
    kept = []
    client.trace(lambda x: kept.append(-x) or x, X)
    assert_array_equal(kept[0] * 2, -2 * X)


@pytest.mark.parametrize(
    ("dynamic", "words"), [({"y": 0}, "no input 'y'"), ({"x": [2]}, "no axis 2")]
)
def test_bad_dynamic_axes_are_refused(client, dynamic, words):
    with pytest.raises(InvalidArgumentError, match=words):
        client.trace(dense, X, W, dynamic=dynamic)


@pytest.mark.parametrize(
    ("in_order", "named"), [([X], {}), ([X, W, W], {}), ([X, W], {"x": X}), ([X], {"v": W})]
)
def test_the_wrong_inputs_are_refused(client, in_order, named):
    with pytest.raises(InvalidArgumentError, match=r"inputs are \['x', 'w'\]"):
        client.trace(dense, X, W)(*in_order, **named)


def test_a_saved_network_is_served_after_a_restart(tmp_path):
    flags = ["--model-repository", tmp_path, "--model-control-mode", "explicit"]
    with PrivateServer(*flags) as server, Client(server.address) as client:
        assert client.trace(lambda x: x @ W, X).save("product") == 1
        assert client.trace(lambda x: x @ -W, X).save("product") == 2
    with PrivateServer(*flags[:2]) as server, Client(server.address) as client:
        assert_array_equal(client.open_model("product")(X), X @ -W)
        with pytest.raises(NotFoundError, match="missing"):
            client.open_model("missing")


def test_an_output_may_have_the_name_of_an_input(client):
    x = np.float32([1, 2])
    network = client.trace(lambda x: {"x": x + 1}, x)
    assert network(x)["x"].numpy().tolist() == [2, 3]


def test_tracing_runs_no_op_and_asks_about_each_signature_once(client, requests):
    x, w = client.tensor(X), client.tensor(W)

    def layers(x):
        for _ in range(20):
            x = ops.ReLU(x[:, ::-1] + 1)
        return x @ w

    client.trace(layers, x)
    before = client.info().counters
    requests.clear()
    network = client.trace(layers, x)
    assert requests == ["CreateNetwork"]
    client.trace(layers, client.tensor(X[:1]))
    after = client.info().counters
    assert (after["runs"], after["plans_compiled"]) == (before["runs"], before["plans_compiled"])
    assert_array_equal(network(np.abs(X)), (np.abs(X) + 20) @ W)


def test_only_what_decides_a_shape_is_computed_while_tracing(client):
    def function(x, n):
        y = ops.Tanh(ops.Exp(x))
        assert ops.onnx.Reshape(y, ops.onnx.Shape(y)).shape == X.shape
        return ops.onnx.TopK(y, -n)[0]

    runs = client.info().counters["runs"]
    network = client.trace(function, X, np.int64([-2]))
    assert client.info().counters["runs"] == runs + 2  # Shape and Neg.
    assert network(X, [-1]).shape == (2, 1)


def test_a_bad_call_is_refused_by_its_line_while_tracing(client):
    def function(x):
        with pytest.raises(InvalidArgumentError) as caught:
            x @ X
        assert (caught.value.reason, caught.value.op) == ("SHAPE_MISMATCH", "onnx.MatMul")
        return x

    assert client.trace(function, X).node_count == 0


def test_the_end_of_a_long_chain_may_outlive_the_trace(client):
    kept = []

    def count(x):
        for _ in range(1500):
            x = x + 1
        kept.append(x)
        return x

    client.trace(count, X)
    assert_array_equal(kept[0], X + 1500)


def test_a_network_that_a_traced_function_calls_joins_its_plan(client):
    inner = client.trace(lambda x: {"hidden": x @ W, "same": x}, X, dynamic={"x": 0})

    def pooled(x, inner=inner):
        return ops.ReduceMean(inner(x - 1)["hidden"] + inner(x)["hidden"], axis=0)

    network = client.trace(pooled, X, dynamic={"x": 0})
    del inner, pooled
    runs, x = client.info().counters["runs"], np.concatenate([X, -2 * X])
    assert_allclose(network(x), ((2 * x - 1) @ W).mean(0), rtol=1e-6)
    assert client.info().counters["runs"] == runs + 1


def test_a_called_network_may_have_shapes_that_depend_on_data(client):
    inner = client.trace(lambda x: ops.onnx.NonZero(x > 0), X)
    network = client.trace(lambda x: inner(-x) + 1, X)
    assert_array_equal(network(X - 2), np.add(np.nonzero(X < 2), 1))
    with pytest.raises(InvalidArgumentError, match="depends on a dynamic size or on data"):
        client.trace(lambda x: x * inner(x).shape[1], X)
