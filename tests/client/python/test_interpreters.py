import numpy as np
from numpy.testing import assert_array_equal

from opserve import Tensor, grad, ops, vmap
from opserve._interpreter import EAGER, Interpreter, Results, Transform, Wrapper, apply, based_on

X = np.float32([[1, -2, 3], [-4, 5, 6]])


class Log(Transform):
    """A transform that the package does not know. It notes each op and the shape of its result."""

    def __init__(self, entries):
        super().__init__()
        self.entries = entries

    def apply(self, operation, operands):
        outputs, stats = apply(operation, [self.unwrap(x) for x in operands])
        self.entries.append((operation.base, outputs[0].shape))
        return Results([Wrapper(self, y, y.shape) for y in outputs], stats)


def logged(function, entries):
    def run(x):
        with Log(entries) as log:
            return Tensor(log.unwrap(function(Tensor(Wrapper(log, x._value, x.shape)))._value))

    return run


def layer(x):
    return ops.ReLU(x * 2)


def test_a_transform_inside_a_vmap_sees_one_slice(client):
    entries = []
    assert_array_equal(vmap(logged(layer, entries))(client.tensor(X)), np.maximum(2 * X, 0))
    assert entries == [("Mul", (3,)), ("ReLU", (3,))]


def test_a_transform_around_a_vmap_sees_all_slices(client):
    entries = []
    assert_array_equal(logged(vmap(layer), entries)(client.tensor(X)), np.maximum(2 * X, 0))
    assert entries == [("Mul", (2, 3)), ("ReLU", (2, 3))]


def test_a_trace_records_what_a_transform_inside_it_passes_down(client):
    entries = []
    network = client.trace(logged(layer, entries), X)
    assert_array_equal(network(-X), np.maximum(-2 * X, 0))
    assert len(entries) == network.node_count == 2


def test_another_bottom_gets_all_that_would_have_run(client):
    names = []

    class Bottom(Interpreter):
        def apply(self, operation, operands):
            names.append(operation.name)
            return EAGER.apply(operation, operands)

    x = client.tensor(3.0)
    with based_on(Bottom()):
        y = grad(ops.Square)(x)
    assert (float(-y), names) == (-6, ["Square", "Vjp"])
