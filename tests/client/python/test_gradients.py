"""Expected values are derivatives worked out on paper."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opserve import (
    InvalidArgumentError,
    Tensor,
    custom_vjp,
    grad,
    ops,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)
from opserve._grad import Tape

X = np.float32([[1, -2, 3], [-4, 5, 6]])
W = np.float32([[1, 0], [2, -1], [0, 3]])


def cubes(x):
    return ops.ReduceSum(x * x * x)


def test_a_value_that_is_used_twice_gets_both_gradients(client):
    y, gradient = value_and_grad(cubes)(client.tensor(X))
    assert y.item() == (X**3).sum()
    assert_array_equal(gradient, 3 * X**2)
    assert gradient.dtype == X.dtype


def test_gradients_of_any_order(client):
    function, x = lambda x: x * x * x * x, client.tensor(2.0, "float64")
    for expected in [32, 48, 48, 24, 0, 0]:
        function = grad(function)
        assert function(x).item() == expected


def test_an_inner_gradient_is_not_confused_with_an_outer_one(client):
    one = client.tensor(1.0)
    assert grad(lambda x: x * grad(lambda y: x + y)(one))(one).item() == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(one).item() == 2


def test_structures_argnums_and_aux(client):
    def loss(x, layer, unused, *, scale):
        hidden = x @ layer["w"] + layer["b"][0]
        return ops.ReduceSum(hidden) * scale, {"hidden": hidden, "note": "kept"}

    layer = {"w": client.tensor(W), "b": [np.float32([1, 1])]}
    (by_layer, by_unused), aux = grad(loss, (1, -1), has_aux=True)(X, layer, X[0], scale=2)
    assert_array_equal(by_layer["w"], 2 * X.sum(0)[:, None].repeat(2, 1))
    assert_array_equal(by_layer["b"][0], [4, 4])
    assert_array_equal(by_unused, [0, 0, 0])
    assert (by_unused.dtype, by_unused.shape) == (X.dtype, (3,))
    assert_array_equal(aux["hidden"], X @ W + 1)
    assert aux["note"] == "kept"


def test_a_pullback_takes_the_outputs_structure_any_number_of_times(client):
    def function(x):
        top, bottom = ops.Split(x, output_num=2)
        return {"rows": (top * 2, bottom), "same": x, "mask": x > 0}

    y, pullback = vjp(function, client.tensor(X))
    assert_array_equal(y["mask"], X > 0)
    (gradient,) = pullback({"same": None, "mask": None, "rows": ([[1, 2, 3]], None)})
    assert_array_equal(gradient, [[2, 4, 6], [0, 0, 0]])
    (gradient,) = pullback({"rows": None, "same": W.T, "mask": None})
    assert_array_equal(gradient, W.T)


def test_values_may_be_read_and_steer_the_function(client):
    def halved_until_small(x):
        while float(x) > 1:
            x = x / 2
        return x

    assert grad(halved_until_small)(client.tensor(5.0)).item() == 1 / 8


def test_indices_slices_and_shapes_that_depend_on_data(client):
    def picked(x):
        row = x[1, ::-1]
        return ops.ReduceSum(ops.Gather(row, ops.onnx.NonZero(row > 0)[0]) * [1.0, 2.0])

    assert_array_equal(grad(picked)(client.tensor(X)), [[0, 0, 0], [0, 2, 1]])


def test_an_array_may_change_before_the_pullback(client):
    scale = np.float32([1, 2, 3])
    _, pullback = vjp(lambda x: x * scale, client.tensor(X[0]))
    scale[:] = 0
    assert_array_equal(pullback([1, 1, 1])[0], [1, 2, 3])


def test_stop_gradient_stops_every_order_and_under_vmap(client):
    def function(x):
        return x * x * stop_gradient({"x": x})["x"]

    x = client.tensor(3.0)
    assert (grad(function)(x).item(), grad(grad(function))(x).item()) == (18, 6)
    total = grad(lambda x: ops.ReduceSum(vmap(function)(x)))
    assert_array_equal(total(client.tensor(X)), 2 * X**2)


def test_gradients_and_maps_nest_either_way(client):
    x, w = client.tensor(X), client.tensor(W[:, 0])

    def loss(w, row):
        return ops.ReduceSum(w * w * row)

    each = 2 * W[:, 0] * X
    assert_array_equal(vmap(grad(loss), (None, 0))(w, x), each)
    assert_array_equal(grad(lambda w: ops.ReduceSum(vmap(loss, (None, 0))(w, x)))(w), each.sum(0))
    assert_array_equal(grad(lambda w: ops.ReduceSum(vmap(lambda _: w)(x)))(w), [2, 2, 2])
    _, pullback = vjp(grad(cubes), w)
    (hessian,) = vmap(pullback)(client.tensor(np.eye(3), "float32"))
    assert_array_equal(hessian, np.diag(6 * W[:, 0]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_traced_gradient_is_one_network(client, dynamic):
    def gradients(x, unused):
        both = grad(lambda x, _: cubes(x), (0, 1))
        return both(x, unused), vmap(both)(x, unused)

    example = np.zeros((5, 1) if dynamic else X.shape, np.float32)
    for by_x, by_unused in client.trace(gradients, example, example, dynamic=dynamic)(X, X):
        assert_array_equal(by_x, 3 * X**2)
        assert_array_equal(by_unused, np.zeros_like(X))
        assert by_unused.shape == X.shape


def test_a_traced_step_runs_no_op_and_can_be_compared(client):
    def step(w, x):
        return w - 0.5 * grad(lambda w: ops.ReduceSum(ops.Tanh(x @ w)))(w)

    runs = client.info().counters["runs"]
    network = client.trace(step, W, X)
    assert client.info().counters["runs"] == runs
    assert_allclose(network(W, X / 8), W - 0.5 * (X.T / 8) @ np.cosh(X / 8 @ W) ** -2, atol=1e-6)
    assert not network.compare(W, X / 8).diverged


def test_a_long_chain(client):
    def chain(x):
        for _ in range(1200):
            x = -x
        return x

    assert grad(chain)(client.tensor(1.0)).item() == 1


def test_a_value_that_escapes_is_plain_and_keeps_no_tape(client):
    escaped, inner = [], []

    def function(x):
        hidden = x * 2
        inner.append(weakref.ref(hidden._value.inner))
        escaped.append(hidden * hidden)
        return ops.ReduceSum(escaped[0])

    gc.disable()
    try:
        results = value_and_grad(function)(client.tensor(X))
        assert_array_equal(escaped[0] + 1, 4 * X**2 + 1)
        assert inner[0]() is None and len(results) == 2
    finally:
        gc.enable()


def test_a_tape_may_start_watching_at_any_time(client):
    with Tape() as tape:
        x = tape.watch(client.tensor(3.0)._value)
        square = Tensor(x) * Tensor(x)
        w, count = (tape.watch(client.tensor(value)._value) for value in (5.0, 2))
        middle, y = square._value, (square * Tensor(w) * Tensor(count))._value
    gradients = tape.gradients([y], [None], [w, x, count, middle])
    assert [Tensor(gradient).item() for gradient in gradients] == [18, 60, 45, 10]


def test_a_custom_gradient_holds_under_the_other_transforms(client):
    """It has the gradient of x * x * scale, and so another than its own."""
    function = custom_vjp(
        lambda x, scale: (x + scale, x),
        lambda inputs, outputs, given: (2 * inputs[0] * inputs[1] * given[0], None),
    )
    x, scale = client.tensor(X[0]), client.tensor(5.0)

    def first(x, scale):
        return function(x, scale)[0]

    def total(x, scale):
        return ops.ReduceSum(vmap(first, (0, None))(x, scale))

    assert_array_equal(first(x, scale), X[0] + 5)
    assert_array_equal(vmap(grad(first), (0, None))(x, scale), 10 * X[0])
    assert grad(grad(first))(x[0], scale).item() == 10
    both = grad(total, (0, 1))
    for by_x, by_scale in [both(x, scale), client.trace(both, x, scale)(x, scale)]:
        assert_array_equal(by_x, 10 * X[0])
        assert by_scale.item() == 0


def with_backward(backward):
    return grad(lambda x: ops.ReduceSum(custom_vjp(ops.Neg, backward)(x)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: grad(ops.Neg)(x), r"gives one float, got .*\[2, 3\]"),
        (lambda x: grad(lambda x: 1.0)(x), "must return tensors"),
        (lambda x: grad(cubes)(x.astype("int32")), "complex numbers, got int32"),
        (lambda x: grad(cubes)(X), "no argument is a Tensor"),
        (lambda x: grad(cubes, 1)(x), "argnums"),
        (lambda x: grad(cubes, (0, -1))(x), "argnums"),
        (lambda x: grad(cubes, has_aux=True)(x), "must return a pair"),
        (lambda x: vjp(ops.Neg, x)[1](W), r"cotangent of its own type, got float32\[3, 2\]"),
        (lambda x: vjp(lambda x: (x, x), x)[1]([x]), "the outputs' structure"),
        (lambda x: grad(x.client.trace(cubes, X))(x), "through a call of a Network"),
        (lambda x: grad(lambda x: x.client.trace(lambda y: x * y, X))(x), "a gradient follows"),
        (lambda x: with_backward(lambda *_: (x, x))(x), "must give 1 gradients, got 2"),
        (lambda x: with_backward(lambda *_: x.T)(x), "input 0 has the shape"),
    ],
)
def test_what_has_no_gradient_is_refused(client, call, words):
    with pytest.raises(InvalidArgumentError, match=words):
        call(client.tensor(X))
