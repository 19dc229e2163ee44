import numpy as np
from numpy.testing import assert_array_equal

from opserve import Tensor, ops, vmap
from opserve._interpreter import Interpreter, Results, Value, apply

X = np.float32([[1, -2, 3], [-4, 5, 6]])


class Taped(Value):
    def __init__(self, tape, inner):
        super().__init__(tape, inner.client, inner.dtype, inner.shape)
        self.inner = inner

    def resident(self, action):
        return self.inner.resident(action)


class Tape(Interpreter):
    """A transform that the package does not know. It notes each op and the shape of its result."""

    def __init__(self):
        super().__init__()
        self.entries = []

    def apply(self, operation, operands):
        inner = [x.inner if isinstance(x, Taped) else x for x in operands]
        outputs, stats = apply(operation, inner)
        self.entries.append((operation.request.op, outputs[0].shape))
        return Results([Taped(self, y) for y in outputs], stats)


def taped(function, entries):
    def run(x):
        tape = Tape()
        y = function(Tensor(Taped(tape, x._value)))
        entries.extend(tape.entries)
        return Tensor(y._value.inner)

    return run


def layer(x):
    return ops.ReLU(x * 2)


def test_a_transform_inside_a_vmap_sees_one_slice(client):
    entries = []
    assert_array_equal(vmap(taped(layer, entries))(client.tensor(X)), np.maximum(2 * X, 0))
    assert entries == [("Mul", (3,)), ("ReLU", (3,))]


def test_a_transform_around_a_vmap_sees_all_slices(client):
    entries = []
    assert_array_equal(taped(vmap(layer), entries)(client.tensor(X)), np.maximum(2 * X, 0))
    assert entries == [("Mul", (2, 3)), ("ReLU", (2, 3))]


def test_a_trace_records_what_a_transform_inside_it_passes_down(client):
    entries = []
    network = client.trace(taped(layer, entries), X)
    assert_array_equal(network(-X), np.maximum(-2 * X, 0))
    assert len(entries) == network.node_count == 2
