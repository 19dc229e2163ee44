"""Graph mode: what becomes one network, and when a call may be repeated without Python."""

import copy

import numpy as np
import pytest

import opserve.mindspore as ms
from opserve.mindspore import Parameter, Tensor, _program, nn, ops
from opserve.mindspore._runtime import runtime


@pytest.fixture(autouse=True)
def networks():
    """Those that ran."""
    ran = []
    _program.observers.append(lambda program, inputs: ran.append(program))
    ms.set_context(mode=ms.GRAPH_MODE)
    yield ran
    ms.set_context(mode=ms.PYNATIVE_MODE)
    _program.observers.pop()


class Net(nn.Cell):
    def __init__(self, body):
        super().__init__()
        self.body = body
        self.p = Parameter(Tensor([1.0, 2.0]))
        self.factor = 2
        self.traces = []

    def construct(self, *args):
        self.traces.append(None)
        return self.body(self, *args)


X = Tensor([3.0, -4.0])


def test_a_cell_is_one_fused_network(networks):
    runs = runtime.client.info().counters["runs"]
    assert Net(lambda self, x: nn.ReLU()(x * self.p + 1))(X).tolist() == [4, 0]
    assert runtime.client.info().counters["runs"] == runs + 1
    (program,) = networks
    assert len(_program.network_of(program).explain(X.asnumpy(), X.asnumpy()).steps) == 1


def test_pynative_mode_makes_no_network_unless_jit_asks(networks):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    net = Net(lambda self, x: x * x + 1)
    assert net(X).tolist() == [10, 17] and not networks
    assert ms.jit(net)(X).tolist() == [10, 17] and len(networks) == 1


def test_a_known_signature_runs_without_python():
    net = Net(lambda self, x, n: (x * n + self.p, "label", x))
    net(X, 2)
    net.p.set_data(Tensor([10.0, 20.0]))
    total, label, same = net(-X, 2)
    assert (total.tolist(), label, same.tolist(), len(net.traces)) == ([4, 28], "label", [-3, 4], 1)
    assert net(X, 3)[0].tolist() == [19, 8]
    assert net(Tensor([[1.0], [2.0]]), 3)[0].shape == (2, 2)


def test_an_assignment_is_kept_by_each_call():
    def accumulate(self, x):
        self.p = self.p + x
        local = Tensor([0.0, 0.0])
        ops.AssignAdd()(local, x)
        return local

    net = Net(accumulate)
    assert [net(X).tolist() for _ in range(3)] == [[3, -4]] * 3
    assert (net.p.tolist(), type(net.p), len(net.traces)) == ([10, -10], Parameter, 1)


def test_swapped_parameters_stay_apart():
    a, b = Parameter(Tensor(1.0)), Parameter(Tensor(2.0))

    @ms.jit
    def swap():
        earlier = a.value()
        a.set_data(b)
        b.set_data(earlier)

    for expected in [(2, 1), (1, 2), (2, 1)]:
        swap()
        assert (a.item(), b.item()) == expected


def test_an_argument_is_told_from_the_same_tensor_captured():
    net = Net(lambda self, x: x - X)
    assert [net(x).tolist() for x in (X, X * 2)] == [[0, 0], [3, -4]]


def test_changes_to_a_cell_are_seen():
    net = Net(lambda self, x: x * self.factor if self.training else x)
    assert net(X).tolist() == [3, -4]
    assert net.set_train()(X).tolist() == [6, -8]
    net.factor = 3
    assert net(X).tolist() == [9, -12]


def test_reading_a_value_splits_the_graph_and_runs_python_once(networks):
    net = Net(lambda self, x: x + 1 if ops.ReduceSum()(x * x) > 9 else x - 1)
    assert [net(x).tolist() for x in (X, X / 4, X)] == [[4, -3], [-0.25, -2], [4, -3]]
    assert (len(net.traces), len(networks), len(set(networks))) == (3, 6, 3)


def test_a_tensor_given_for_an_attribute_is_read_by_each_call():
    net = Net(lambda self, x, axis: ops.ReduceSum()(x, axis))
    matrix = Tensor([[1, 2], [3, 4]])
    assert [net(matrix, Tensor(axis)).tolist() for axis in (0, 1)] == [[4, 6], [3, 7]]


def test_a_shape_may_depend_on_data():
    net = Net(lambda self, x: ops.MaskedSelect()(x, x > 0) * 2)
    assert [net(x).tolist() for x in (X, abs(X))] == [[6], [6, 8]]


def test_a_tensor_that_escapes_is_computed_by_each_call():
    kept = []
    net = Net(lambda self, x: kept.append(x * 2))
    net(X), net(-X)
    assert [one.tolist() for one in kept] == [[6, -8], [-6, 8]]


def test_each_call_draws_anew():
    net = Net(lambda self: ops.StandardNormal()((4,)))
    assert len({tuple(net().tolist()) for _ in range(3)}) == 3
    assert len(net.traces) == 1


def test_a_failed_call_assigns_nothing():
    def fail(self, index):
        self.p += 1
        return ops.Gather()(self.p, index, 0)

    net = Net(fail)
    for _ in range(2):
        with pytest.raises(RuntimeError):
            net(Tensor(2))
        before = net.p.tolist()
        assert net(Tensor(0)).item() == before[0] + 1
    assert net.p.tolist() == [3, 4]


def test_a_training_step_is_one_network_that_returns_only_its_state(networks):
    net = nn.SequentialCell(nn.Dense(3, 3), nn.ReLU(), nn.Dense(3, 1))
    optimiser = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimiser)
    for _ in range(2):
        step(Tensor(np.ones((2, 3)), ms.float32), Tensor([[1.0], [1.0]]))
    first, second = networks
    # The loss, four weights with their moments, and the count of steps.
    assert first is second and len(first.outputs) == 10


def test_more_graphs_than_a_session_may_hold():
    net = Net(lambda self, x, n: x + n)
    count = runtime.client.info().limits["max_session_networks"] + 1
    assert [net(X, n) for n in range(count)][-1].tolist() == [count + 2, count - 5]


def test_a_copy_of_a_cell_has_graphs_of_its_own():
    net = Net(lambda self, x: x * self.factor)
    other = copy.copy(net)
    other.factor = 3
    other.q = Parameter(X)
    assert (net(X).tolist(), other(X).tolist()) == ([6, -8], [9, -12])
    assert other.p is net.p and len(net.trainable_params()) == 1
