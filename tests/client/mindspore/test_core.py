"""Tensors, primitives and Cells. Dtypes and printed forms are those of MindSpore 2.0.0."""

import copy
import pickle

import numpy as np
import pytest

import opserve.mindspore as ms
from opserve.mindspore import Parameter, Tensor, nn, ops
from opserve.mindspore.common.initializer import HeNormal, Initializer, initializer


@pytest.mark.parametrize(
    ("compute", "dtype", "values"),
    [
        (lambda: Tensor([1, 2.0]), ms.float32, [1, 2]),
        (lambda: Tensor(np.float64(2)), ms.float64, 2),
        (lambda: Tensor([3, 7]) / 2, ms.int64, [1, 3]),
        (lambda: Tensor([3, -7]) // 2, ms.int64, [1, -4]),
        (lambda: Tensor([3, -7]) % 2, ms.int64, [1, 1]),
        (lambda: Tensor([3, 7], ms.int32) * 1.5, ms.float32, [4.5, 10.5]),
        (lambda: Tensor([True]) + 1, ms.int64, [2]),
        (lambda: Tensor([100], ms.int8) + 300, ms.int8, [-112]),
        (lambda: Tensor([1], ms.uint8) - 2, ms.uint8, [255]),
        (lambda: 2.5 * Tensor([1], ms.float16), ms.float16, [2.5]),
        (lambda: Tensor([1], ms.float16) + Tensor(1.5), ms.float32, [2.5]),
        (lambda: Tensor([1, 2]) + [1, 2], ms.int64, [2, 4]),  # noqa: RUF005
        (lambda: ~(Tensor([1, 2]) > 1) | False, ms.bool_, [True, False]),
    ],
)
def test_python_numbers_are_promoted_as_in_mindspore(compute, dtype, values):
    result = compute()
    assert (result.dtype, result.tolist()) == (dtype, values)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (1.5, "Tensor(shape=[], dtype=Float32, value= 1.5)"),
        ([1, 2.0], "Tensor(shape=[2], dtype=Float32, value= [ 1.00000000e+00,  2.00000000e+00])"),
        ([[1, 2], [3, 4]], "Tensor(shape=[2, 2], dtype=Int64, value=\n[[1, 2],\n [3, 4]])"),
    ],
)
def test_a_tensor_prints_as_in_mindspore(data, text):
    assert repr(Tensor(data)) == text


def test_a_tensor_shares_nothing_with_its_array_or_its_copies():
    array = np.ones(2, np.float32)
    tensor = Tensor(array)
    copies = [Tensor(tensor), Parameter(tensor), copy.deepcopy(tensor)]
    copies.append(pickle.loads(pickle.dumps(tensor)))
    array[0] = tensor.asnumpy()[1] = 5
    assert tensor.tolist() == [1, 1]
    tensor.assign_value(tensor * 2)
    assert [one.tolist() for one in copies] == [[1, 1]] * 4


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ops.Softmax(axis=1.5), TypeError, "axis must be"),
        (lambda x: ops.SoftShrink(-1.0), ValueError, "lambd must be"),
        (lambda x: ops.ReduceSum(keepdims=True), TypeError, "no attribute 'keepdims'"),
        (lambda x: ops.Abs()(x.asnumpy()), TypeError, "must be a Tensor"),
        (lambda x: ops.Add()(x, "1"), TypeError, "must be a Tensor"),
        (lambda x: ops.Add()(x), TypeError, "needs its input y"),
        (lambda x: ops.Softmax()(x.astype(ms.bool_)), TypeError, "bool"),
        (lambda x: x + Tensor([1.0, 2.0]), ValueError, "Add"),
        (lambda x: ops.Gather()(x, Tensor([3]), 0), RuntimeError, "3"),
        (lambda x: bool(x), ValueError, "one element"),
        (lambda x: Tensor(shape=[None], dtype=ms.float32) + 1, ValueError, "no values"),
        (lambda x: x < 1j, TypeError, "complex64"),
        (lambda x: x.no_such_method(), AttributeError, "opserve lacks Tensor.no_such_method"),
        (lambda x: ops.NoSuchOp, AttributeError, "opserve lacks the primitive NoSuchOp"),
        (lambda x: ms.set_context(device_target="TPU"), ValueError, "device_target"),
    ],
)
def test_a_fault_raises_mindspores_exception(mode, call, error, words):
    class Net(nn.Cell):
        def construct(self, x):
            return call(x)

    with pytest.raises(error, match=words):
        Net()(Tensor([1.0, 2.0, 3.0]))


def test_a_primitive_takes_attributes_where_mindspore_does():
    x = Tensor(np.arange(6.0).reshape(2, 3))
    total = ops.ReduceSum(keep_dims=True)
    assert total.keep_dims
    assert total(x, 1).tolist() == total(x, axis=Tensor([1])).tolist() == [[3], [12]]
    assert total.add_prim_attr("keep_dims", False).set_device("CPU")(x, 1).tolist() == [3, 12]
    assert ops.Reshape()(x, (Tensor(3), -1)).shape == (3, 2)
    assert len(ops.Split(0, 1)(x)) == 1


def test_complex_numbers_are_moved_and_added(mode):
    class Net(nn.Cell):
        def construct(self, z):
            return ops.Padding(2)(z.conj() + Tensor([1.0]) - 2j), z

    net = Net()
    for z in (np.array([[1 + 2j], [3 - 4j]]), np.array([[5j], [np.inf]])):
        padded, same = net(Tensor(z, ms.complex64))
        assert (padded.dtype, same.tolist()) == (ms.complex64, z.tolist())
        assert padded.tolist() == np.pad(z.conj() + 1 - 2j, [(0, 0), (0, 1)]).tolist()


def test_a_complex_gradient_holds_those_of_both_parts(mode):
    gradient = ms.grad(lambda z: (z * z.conj()).real().sum())(Tensor([1 + 2j], ms.complex64))
    assert (gradient.dtype, gradient.tolist()) == (ms.complex64, [2 + 4j])


def test_a_python_function_runs_in_every_call(mode):
    seen = []

    class Net(nn.Cell):
        def construct(self, x):
            function = ops.PyFunc(
                lambda a: seen.append(a) or -a, [x.dtype], [(1,)], [ms.int32], [(1,)]
            )
            return function((x + 1,))[0] * 2

    net = Net()
    assert [net(Tensor([x])).tolist() for x in (1.0, 2.0)] == [[-4], [-6]]
    assert np.array_equal(seen, [[2], [3]])


def test_precision_mode_applies_to_ascend_alone():
    results = {}
    try:
        for target in ("CPU", "Ascend"):
            ms.set_context(device_target=target, ascend_config={"precision_mode": "force_fp16"})
            results[target] = (Tensor(2048.0) + 1).item()
    finally:
        ms.set_context(device_target="GPU", ascend_config={"precision_mode": "force_fp32"})
    assert results == {"CPU": 2049, "Ascend": 2048}


def test_a_seed_repeats_initial_values_and_draws():
    def draw():
        return [initializer("normal", 4).tolist(), ops.StandardNormal()((4,)).tolist()]

    ms.set_seed(3)
    first, second = draw(), draw()
    ms.set_seed(3)
    assert draw() == first
    assert first[0] != second[0] and first[1] != second[1]


def test_initializers_have_their_deviations():
    class Ramp(Initializer):
        def _initialize(self, arr):
            arr[:] = range(len(arr))

    ms.set_seed(0)
    weight = initializer(HeNormal(mode="fan_out"), (200, 25, 2, 2))
    assert weight.asnumpy().std() == pytest.approx((2 / 800) ** 0.5, rel=0.03)
    assert Tensor(shape=(3,), dtype=ms.int32, init=Ramp()).tolist() == [0, 1, 2]


def test_parameters_are_named_by_their_paths():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.scale = Parameter(1.0, requires_grad=False)
            self.blocks = nn.CellList([nn.SequentialCell(nn.ReLU(), nn.Dense(1, 1))])

    net = Net()
    assert list(net.parameters_dict()) == ["scale", "blocks.0.1.weight", "blocks.0.1.bias"]
    assert len(net.trainable_params()) == 2
    assert net.set_train().blocks[0][1].training


@pytest.mark.parametrize("merged", [None, 0])
def test_time_distributed_applies_a_layer_to_each_step(merged):
    x = np.arange(24.0).reshape(2, 3, 2, 2)
    result = nn.TimeDistributed(nn.Flatten(), 1, merged)(Tensor(x))
    assert result.tolist() == x.reshape(2, 3, 4).tolist()


def test_numpy_takes_a_tensor():
    x = Tensor([1.0, 3.0])
    assert np.all(np.zeros(2) < x) and np.mean(x) == 2 and np.shape(x) == (2,)


def test_a_copy_of_a_cell_has_parameters_of_its_own(mode):
    net, x = nn.Dense(1, 1, weight_init=2, bias_init=0), Tensor([[1.0]])
    net(x)
    twin = copy.deepcopy(net)
    twin.trainable_params()[0].set_data(3)
    assert (net(x).item(), twin(x).item()) == (2, 3)


def test_set_inputs_lets_only_the_open_sizes_vary(mode):
    net = nn.ReLU()
    net.set_inputs(Tensor(shape=[None, 2], dtype=ms.float32))
    for rows in (1, 3):
        assert net(Tensor(np.ones((rows, 2)), ms.float32)).shape == (rows, 2)
    with pytest.raises(ValueError, match="set_inputs"):
        net(Tensor([[1.0]]))


def test_to_float_casts_ops_and_leaves_parameters(mode):
    net = nn.Dense(1, 1, weight_init=Tensor([[2049.0]]), has_bias=False).to_float(ms.float16)
    result = net(Tensor([[1.0]]))
    assert (result.dtype, result.item(), net.weight.item()) == (ms.float16, 2048, 2049)
