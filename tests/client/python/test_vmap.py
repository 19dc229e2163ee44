import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opserve
from opserve import InvalidArgumentError, ops, vmap

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def looped(function, in_axes, out_axis):
    """What vmap means."""

    def run(*arguments):
        pairs = list(zip(arguments, in_axes, strict=True))
        [count] = {x.shape[axis] for x, axis in pairs if axis is not None}
        slices = [
            [x if axis is None else x.take(i, axis) for x, axis in pairs] for i in range(count)
        ]
        return np.stack([function(*one) for one in slices], out_axis)

    return run


def test_the_function_runs_once_and_sees_one_slice(client):
    shapes = []

    def row_sums(x, scale):
        shapes.append(x.shape)
        return ops.ReduceSum(x, axis=0) * scale

    assert_array_equal(vmap(row_sums, (1, None), -1)(client.tensor(X), 2), X.sum(0).T * 2)
    assert shapes == [(2, 4)]


@pytest.mark.parametrize("seed", range(30))
def test_nested_maps_agree_with_loops(client, seed):
    rng = np.random.default_rng(seed)
    ours = theirs = lambda a, b: a[::-1] * 2 - b[0]
    shapes = [[2, 3], [2, 3]]
    for _ in range(rng.integers(2, 4)):
        size, out_axis = rng.integers(1, 4), int(rng.integers(-3, 3))
        in_axes = [int(rng.integers(len(shape) + 1)) for shape in shapes]
        if rng.random() < 0.6:
            in_axes[rng.integers(2)] = None
        for shape, axis in zip(shapes, in_axes, strict=True):
            if axis is not None:
                shape.insert(axis, size)
        ours, theirs = vmap(ours, in_axes, out_axis), looped(theirs, in_axes, out_axis)
    a, b = (rng.integers(100, size=shape) for shape in shapes)

    y = ours(client.tensor(a), client.tensor(b))

    assert y.shape == theirs(a, b).shape
    assert_array_equal(y, theirs(a, b))


def test_an_inner_function_may_close_over_an_outer_slice(client):
    a, b = client.tensor([1, 2, 3]), client.tensor([10, 20])
    products, outer = vmap(lambda x: vmap(lambda y: (x * y, x))(b))(a)
    assert_array_equal(products, np.outer([1, 2, 3], [10, 20]))
    assert_array_equal(outer, [[1, 1], [2, 2], [3, 3]])


def test_results_keep_their_structure_and_constants_are_repeated(client):
    y = vmap(lambda x: {"same": x, "pair": [-x, 7.0]}, 0, (2, 0, 0))(client.tensor(X))
    assert_array_equal(y["same"], X.transpose(1, 2, 0))
    assert_array_equal(y["pair"][0], -X)
    assert_array_equal(y["pair"][1], [7, 7])
    assert_array_equal(vmap(lambda x: x, None, axis_size=2)(client.tensor(X)), [X, X])


def test_an_op_with_several_outputs(client):
    parts = vmap(client.ops.Split)(X, output_num=3)
    assert_array_equal(parts, np.split(X, 3, axis=1))
    values, _ = vmap(vmap(lambda x: ops.onnx.TopK(x, [1])))(client.tensor(X))
    assert_array_equal(values, X[..., 3:])


@pytest.mark.parametrize("sizes", [(0, 2), (2, 0), (0, 0)])
def test_no_slices(client, sizes):
    a, b = (client.tensor(np.ones((size, 3), np.float32)) for size in sizes)
    assert vmap(vmap(ops.Add, (None, 0)), (0, None))(a, b).shape == (*sizes, 3)


def test_a_network_can_be_mapped(client):
    network = client.trace(lambda x, w: {"y": x @ w, "z": -x}, X[0, 0], X[0].T)
    y = vmap(vmap(network, (0, None)), (0, None))(X, X[0].T)
    assert_allclose(y["y"], X @ X[0].T)
    assert_array_equal(y["z"], -X)


def test_moving_axes_does_not_round(client):
    x = np.float32([[1e6, 1 + 2**-20]])
    with opserve.options(precision="force_fp16"):
        assert_array_equal(vmap(lambda x: x, 1)(client.tensor(x)), x.T)


@pytest.mark.parametrize(
    ("mapped", "words"),
    [
        (vmap(ops.Add, (0, 1)), r"one size of 0 or more, got \[2, 3\]"),
        (vmap(ops.Add, axis_size=5), r"got \[2, 5\]"),
        (vmap(ops.Add, (0,)), "each of the 2 arguments, got 1"),
        (vmap(ops.Add, 3), "in_axes has 3"),
        (vmap(ops.Add, 0, -4), "out_axes has -4"),
        (vmap(ops.Add, 0, (0, 0)), "each of the 1 results, got 2"),
        (vmap(ops.Add, None), "at least one"),
        (vmap(lambda x, y: x.numpy()), "cannot be read"),
        (vmap(lambda x, y: ops.onnx.NonZero(x)), "depends on the values"),
    ],
)
def test_a_bad_map_is_refused(client, mapped, words):
    with pytest.raises(InvalidArgumentError, match=words) as caught:
        mapped(client.tensor(X), X)
    assert caught.value.reason == "INVALID_VMAP"


def test_a_slice_cannot_outlive_its_function(client):
    escaped = []
    vmap(lambda x: escaped.append(x) or x)(client.tensor(X))
    with pytest.raises(InvalidArgumentError, match="after its function returned"):
        escaped[0] + 1


def test_arrays_alone_name_no_client():
    with pytest.raises(InvalidArgumentError, match="no argument is a Tensor"):
        vmap(ops.Neg)(X)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_trace_may_hold_maps(client, dynamic):
    def function(a, b):
        return vmap(lambda x: vmap(lambda y: (x * y, x, 7.0))(b))(a)

    a, b = np.float32([1, 2, 3]), np.float32([10, 20])
    network = client.trace(function, *((b, a) if dynamic else (a * 0, b * 0)), dynamic=dynamic)
    products, outer, constant = network(a, b)
    assert_array_equal(products, np.outer(a, b))
    assert_array_equal(outer, [[1, 1], [2, 2], [3, 3]])
    assert_array_equal(constant, np.full((3, 2), 7))


def test_a_network_under_maps_of_different_inputs(client):
    network = client.trace(lambda a, b, c: a * b + c, X[0, 0], X[0, 0], X[0, 0])
    y = vmap(vmap(network, (None, 0, None)), (0, None, None))(X[:, 0], X[1], X[0, 1])
    assert_array_equal(y, X[:, :1] * X[1] + X[0, 1])
