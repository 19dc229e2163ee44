"""Tensor's subscripts, against NumPy's."""

import numpy as np
import pytest

import opserve.mindspore as ms
from opserve.mindspore import Tensor, nn, ops

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def random_index(rng):
    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-6, 7))

    items = []
    for size in X.shape[: rng.integers(0, 4)]:
        # No position comes twice, since NumPy does not say which write would stay.
        pair = rng.permutation(size)[:2] - size * rng.integers(0, 2)
        choices = [
            int(rng.integers(-size, size)),
            slice(bound(), bound(), int(rng.choice([-2, -1, 1, 1, 3]))),
            pair.tolist(),
            pair.reshape(2, 1),
            np.isin(np.arange(size), pair % size),
        ]
        items.append(choices[rng.integers(len(choices))])
    if rng.random() < 0.4:
        items.insert(rng.integers(len(items) + 1), None)
    if rng.random() < 0.4:
        items.insert(len(items) if len(items) < 4 else rng.integers(len(items)), ...)
    return tuple(items)


INDICES = [
    *(random_index(np.random.default_rng(seed)) for seed in range(60)),
    (X > 30,),
    (X[..., 0] > 12,),
    (..., X[0] > 100),
    (1, slice(None), [0, 2]),
    (slice(None), [1, 0], ..., [2, 3]),
    (slice(None), np.array(2), np.array([[1], [4]], np.uint8)),
    (True,),
    (0, False),
    ([],),
]


def on_server(index):
    return tuple(Tensor(item) if isinstance(item, np.ndarray) else item for item in index)


@pytest.mark.parametrize("index", INDICES)
def test_reading_and_writing_match_numpy(index):
    x, want = Tensor(X), X.copy()
    np.testing.assert_array_equal(x[on_server(index)].asnumpy(), X[index], strict=True)
    for value in (-1 - X[index], 0.5):
        x[on_server(index)] = Tensor(value) if isinstance(value, np.ndarray) else value
        want[index] = value
        np.testing.assert_array_equal(x.asnumpy(), want, strict=True)


@pytest.mark.parametrize(
    "index",
    [3, (0, -5), (0, 0, 0, 0), (..., ...), 1.5, ([0, 1], [0, 1, 2]), np.ones(4, bool), "row"],
)
def test_a_bad_index_is_an_index_error(index):
    with pytest.raises(IndexError):
        Tensor(X)[index]


def test_an_array_out_of_range_fails_and_writes_nothing():
    x = Tensor(X)
    with pytest.raises(RuntimeError, match="indices"):
        x[Tensor([0, 3])] = 1
    np.testing.assert_array_equal(x.asnumpy(), X)


def test_writing_leaves_a_copy_as_it_was():
    x = Tensor(X)
    whole = x[...]
    whole[0] = 7
    np.testing.assert_array_equal(x.asnumpy(), X)


def test_gradients_pass_reads_and_writes(mode):
    class Net(nn.Cell):
        def construct(self, x, v):
            y = x * 1
            y[::2] = v
            y[y > 100] = 0
            return y[[0, 1, 1, 3]] * Tensor([1.0, 2.0, 3.0, 4.0])

    dx, dv = ms.grad(Net(), (0, 1))(Tensor([1.0, 2.0, 3.0, 400.0]), Tensor([5.0, 6.0]))
    assert dx.tolist() == [0, 5, 0, 0]
    assert dv.tolist() == [1, 0]


@pytest.mark.parametrize(("dtype", "want"), [(ms.int8, [2, 1, 0]), (ms.bool_, [True, True, False])])
def test_copies_pass_the_gradients_of_integers(dtype, want):
    gradient = ms.grad(lambda x: ops.cat([x[:1], x[:2]]))(ops.ones(3, dtype))
    assert gradient.tolist() == want


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: ops.scatter_update(x, i, ops.ones((1, 2))),
        lambda x, i: ops.scatter_nd_div(x, i[None], ops.ones((1, 2))),
        lambda x, i: ops.scatter_nd(i[None], x[:1], (2, 2)),
        lambda x, i: ops.tensor_scatter_elements(x, i[None], ops.ones((1, 1))),
        lambda x, i: ops.index_add(x, i, ops.ones((2, 1)), 1),
        lambda x, i: ops.index_fill(x, 1, i, 0),
        lambda x, i: ops.inplace_update(x, x[:1], i),
        lambda x, i: ops.gather_d(x, 0, i[None]),
        lambda x, i: ops.gather(x, ops.cat([i, i]), 1, batch_dims=1),
        lambda x, i: ops.reverse_sequence(x, ops.cat([i, i]), 1),
        lambda x, i: ops.UnravelIndex()(i, (1, 2)),
        lambda x, i: x.index_put([i], Tensor([1.0])),
    ],
)
@pytest.mark.parametrize("position", [3, -3, 2**40])
def test_every_op_refuses_an_index_out_of_range(call, position):
    x = ms.Parameter(ops.ones((2, 2)))
    call(x.copy(), Tensor([1]))
    with pytest.raises(RuntimeError, match="indices"):
        call(x, Tensor([position]))
    assert x.tolist() == [[1, 1], [1, 1]]
