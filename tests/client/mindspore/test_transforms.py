"""Gradients and vmap. The expected values are worked out by hand."""

import math

import pytest

import opserve.mindspore as ms
from opserve.mindspore import Parameter, ParameterTuple, Tensor, nn, ops

pytestmark = pytest.mark.usefixtures("mode")

X, Y = Tensor([1.0, 2.0]), Tensor([3.0, 5.0])


def lists(result):
    return tuple(map(lists, result)) if isinstance(result, tuple) else result.tolist()


class Scaled(nn.Cell):
    def __init__(self, scale=2.0):
        super().__init__()
        self.w = Parameter(Tensor(scale))
        self.calls = Parameter(Tensor(0.0), requires_grad=False)

    def construct(self, x, y):
        self.calls += 1
        return self.w * x * x * y


def test_grad_operation_gives_what_its_flags_ask_for():
    net = Scaled()
    weights = ParameterTuple(net.trainable_params())
    assert lists(ops.GradOperation()(net)(X, Y)) == [12, 40]
    assert lists(ops.GradOperation(get_all=True)(net)(X, Y)) == ([12, 40], [2, 8])
    assert lists(ops.GradOperation(get_by_list=True)(net, weights)(X, Y)) == (23,)
    everything = ops.GradOperation(True, True, True)(net, weights)
    for _ in range(2):
        assert lists(everything(X, Y, Tensor([1.0, 0.0]))) == (([12, 0], [2, 0]), (3,))
    assert net.calls.item() == 5


def test_value_and_grad_passes_auxiliary_results():
    net = Scaled()
    both = ms.value_and_grad(lambda x, y: (net(x, y), x * 7), 1, net.w, has_aux=True)
    assert lists(both(X, Y)) == (([6, 40], [7, 14]), ([2, 8], 23))


def test_gradients_nest_and_pass_through_jit():
    cube = ms.jit(lambda x: x * x * x)
    cube(X)
    assert lists(ms.grad(ms.grad(cube))(X)) == [6, 12]
    assert lists(ms.grad(lambda x: x * ops.stop_gradient(x))(X)) == [1, 2]


def test_a_gradient_follows_the_branch_that_was_taken():
    gradient = ms.grad(lambda x: x * x if x.sum() > 0 else x * 3)
    assert (lists(gradient(X)), lists(gradient(-X))) == ([2, 4], [3, 3])


def test_vjp_jvp_and_the_jacobian():
    def function(x, y):
        return x * x * y

    result, pullback = ms.vjp(function, X, Y)
    assert lists((result, pullback(Tensor([1.0, 10.0])))) == ([3, 20], ([6, 200], [1, 40]))
    assert lists(ms.jvp(function, (X, Y), (X, Y))) == ([3, 20], [9, 60])
    assert lists(ms.jacrev(function)(X, Y)) == [[6, 0], [0, 20]]


def test_a_cells_bprop_replaces_its_gradient():
    class Custom(nn.Cell):
        def construct(self, x, y):
            return x * y

        def bprop(self, x, y, out, dout):
            return out * dout, x + 100

    gradient = ms.grad(lambda x, y: Custom()(x, y) * 2, (0, 1))
    assert lists(gradient(X, Y)) == ([6, 20], [101, 102])


def test_a_bprop_is_refused_where_parameters_would_get_no_gradient():
    class Custom(Scaled):
        def bprop(self, x, y, out, dout):
            return dout, dout

    net = Custom()
    assert lists(ms.grad(net)(X, Y)) == [1, 1]
    with pytest.raises(RuntimeError, match="bprop"):
        ms.grad(net, None, net.w)(X, Y)


@pytest.mark.parametrize("compiled", [lambda f: f, ms.jit])
def test_a_cell_with_a_bprop_assigns_to_its_argument(compiled):
    class Counting(nn.Cell):
        def construct(self, x, total):
            ops.assign_add(total, x)
            return x * 2

        def bprop(self, x, total, out, dout):
            return dout * 5, dout * 0

    total, net = Parameter(Y), Counting()
    assert lists(compiled(lambda x: net(x, total))(X)) == [2, 4]
    assert lists(compiled(ms.grad(lambda x: net(x, total)))(X)) == [5, 5]
    assert lists(total) == [5, 9]


def test_jit_holds_tensors_to_its_input_signature():
    @ms.jit(input_signature=Tensor(shape=[None], dtype=ms.float32))
    def double(x):
        return x * 2

    assert lists(double(X)) == [2, 4]
    for other in X.reshape(1, 2), X.astype(ms.int32):
        with pytest.raises(ValueError, match="input_signature"):
            double(other)


def test_no_gradient_passes_an_assignment():
    w = Parameter(X)

    def function(x):
        ops.assign(w, x * 7)
        return w * x

    assert lists(ms.grad(function, 0, w)(Y)) == ([21, 35], [3, 5])


def test_vmap_takes_structures_of_axes_and_nests_with_grad():
    matrix = Tensor([[1.0, 2.0], [3.0, 4.0]])
    mapped = ms.vmap(lambda pair, n: (pair[0] * pair[1] + n, X), ((1, None), None), (1, None))
    assert lists(mapped((matrix, Y), 1)) == ([[4, 7], [16, 21]], [1, 2])
    assert lists(ms.vmap(ms.grad(lambda x: x * x))(matrix)) == [[2, 4], [6, 8]]


def test_vmap_updates_a_mapped_parameter():
    total = Parameter(Tensor([[1.0, 2.0], [3.0, 4.0]]))
    add = ms.vmap(ops.AssignAdd(), (1, None))
    for _ in range(2):
        add(total, Y)
    assert total.tolist() == [[7, 8], [13, 14]]


def test_vmap_of_a_cell_list_gives_each_slice_its_own_parameters():
    cells = nn.CellList([Scaled(1.0), Scaled(10.0)])
    mapped = ms.vmap(cells, (0, None))
    for _ in range(2):
        assert lists(mapped(X, Y)) == [[3, 5], [120, 200]]
    assert [(cell.w.item(), cell.calls.item()) for cell in cells] == [(1, 2), (10, 2)]


def test_hyper_map_picks_overloads_through_nested_tuples():
    double = ops.MultitypeFuncGraph("double")
    double.register("Number", "Tensor")(lambda n, x: x * n)
    assert lists(ops.HyperMap()(ops.partial(double, 2), (X, (Y,)))) == ([2, 4], ([6, 10],))


def test_a_weight_that_is_listed_twice_gets_its_gradient_twice():
    net = Scaled()
    assert lists(ms.grad(net, None, [net.w, net.w])(X, Y)) == (23, 23)


def test_a_frozen_weight_trains_only_in_a_graph(mode):
    """As in MindSpore 2.0.0."""
    net = Scaled()
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 1.0))
    net.w.requires_grad = False
    step(X, Y)
    assert net.w.item() == (-21 if mode == ms.GRAPH_MODE else 2)


def test_an_assignment_replaces_a_weight_that_is_not_finite():
    lowest = Parameter(Tensor([math.inf, math.nan]))

    def track(x):
        ops.assign(lowest, x)
        return lowest * lowest * lowest

    assert lists(ms.grad(track, 0, lowest)(X)) == ([0, 0], [3, 12])
    assert lowest.tolist() == [1, 2]
    assert lists(ms.grad(ms.grad(track, None, lowest), None, lowest)(Y)) == [18, 30]


def test_moving_statistics_keep_their_dtype_under_to_float():
    norm = nn.BatchNorm2d(1).to_float(ms.float16).set_train()
    ms.grad(norm, 0, norm.trainable_params())(X.reshape(1, 1, 1, 2))
    assert norm.moving_mean.dtype is ms.float32
    assert norm.moving_mean.item() == pytest.approx(0.15, rel=1e-6)


def test_each_slice_of_a_vmap_has_a_dropout_mask_of_its_own():
    ms.set_seed(1)
    ones = ops.ones((2, 3, 64), ms.float32)
    both = ms.vmap(ms.vmap(ms.value_and_grad(nn.Dropout(p=0.5).set_train())))
    masks = set()
    for _ in range(2):
        y, dx = both(ones)
        assert y.tolist() == dx.tolist()
        masks |= set(map(tuple, y.reshape(6, 64).tolist()))
    assert len(masks) == 12


def test_a_bprop_refuses_a_tensor_that_it_would_give_no_gradient():
    class Product(nn.Cell):
        def construct(self, x, y):
            return x * y

        def bprop(self, x, y, out, dout):
            return dout * y, dout * x

    with pytest.raises(TypeError, match="by position"):
        ms.grad(lambda y: Product()(X, y=y))(Y)


def test_to_float_leaves_a_parameter_that_is_assigned_in_part_as_it_was():
    class Writer(nn.Cell):
        def __init__(self):
            super().__init__()
            self.p = Parameter(Tensor([2049.0, 0.0], ms.float32))

        def construct(self, x):
            self.p[1] = x[1]
            return x

    writer = Writer().to_float(ms.float16)
    writer(X)
    assert (writer.p.dtype, lists(writer.p)) == (ms.float32, [2049, 2])
