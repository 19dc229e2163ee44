"""The functions, methods and layers that rearrange tensors, against NumPy."""

import numpy as np
import pytest

import opserve.mindspore as ms
import opserve.mindspore.numpy as mnp
from opserve.mindspore import Tensor, nn, ops

X = np.random.default_rng(0).permutation(24).astype(np.float32).reshape(2, 3, 4)
M, V = X[0], X[0, 0]


def padded(mode, **keywords):
    return np.pad(X, ((0, 0), (1, 0), (1, 2)), mode, **keywords)


def replaced(array, index, value):
    result = array.copy()
    result[index] = value
    return result


def shuffled(x):
    """Pixel shuffle by 2, by its definition."""
    y = np.empty((len(x) // 4, 2 * x.shape[1], 2 * x.shape[2]), x.dtype)
    for channel, plane in enumerate(x):
        y[channel // 4, channel // 2 % 2 :: 2, channel % 2 :: 2] = plane
    return y


CASES = {
    "T": (lambda x: (x.T, x.mT, x.transpose(1, 0, 2)), (X.T, X.swapaxes(1, 2), X.swapaxes(0, 1))),
    "reshape": (lambda x: (x.reshape(-1, 6), x.view((24,))), (X.reshape(4, 6), X.ravel())),
    "flatten": (lambda x: (ops.flatten(x), x.flatten("F")), (X.reshape(2, 12), X.flatten("F"))),
    "resize": (lambda x: (x.resize(5), x[0, 0].resize(5)), (X.ravel()[:5], np.pad(V, (0, 1)))),
    "moveaxis": (lambda x: x.moveaxis((0, 2), (1, 0)), np.moveaxis(X, (0, 2), (1, 0))),
    "atleast": (lambda x: ops.atleast_3d([x[0], x[0, 0]]), np.atleast_3d(M, V)),
    "rot90": (
        lambda x: [x.rot90(k, (2, 1)) for k in range(-1, 3)],
        [np.rot90(X, k, (2, 1)) for k in range(-1, 3)],
    ),
    "roll": (lambda x: (ops.roll(x, 5), x.roll(-1, 1)), (np.roll(X, 5), np.roll(X, -1, 1))),
    "repeat": (
        lambda x: (x.repeat(2, 1), x.repeat([0, 3], 0)),
        (X.repeat(2, 1), X.repeat([0, 3], 0)),
    ),
    "stacks": (
        lambda x: [
            f([x[0, 0]] * 2) for f in (ops.hstack, ops.vstack, ops.dstack, ops.column_stack)
        ],
        [f([V, V]) for f in (np.hstack, np.vstack, np.dstack, np.column_stack)],
    ),
    "block_diag": (
        lambda x: ops.block_diag(x[0], x[0, 0]),
        np.block([[M, 0 * M], [0 * V, V]]),
    ),
    "split": (lambda x: x.split(3, -1), np.split(X, [3], -1)),
    "chunk": (lambda x: x.chunk(3, 2), np.split(X, 2, 2)),
    "tensor_split": (
        lambda x: x.dsplit(3) + x.hsplit([2, 9]),
        np.array_split(X, 3, 2) + np.hsplit(X, [2, 9]),
    ),
    "narrow": (lambda x: x.narrow(-1, 1, 2), X[..., 1:3]),
    "diagonal": (
        lambda x: [x.diagonal(k, 2, 0) for k in (-1, 0, 5)],
        [X.diagonal(k, 2, 0) for k in (-1, 0, 5)],
    ),
    "trace": (lambda x: x.trace(1, 1, 2), X.trace(1, 1, 2)),
    "diagflat": (lambda x: x[0, 0].diagflat(-1), np.diagflat(V, -1)),
    "diagonal_scatter": (
        lambda x: x[0].diagonal_scatter(ops.zeros(2), 2),
        replaced(M, ([0, 1], [2, 3]), 0),
    ),
    "slice_scatter": (
        lambda x: x.slice_scatter(-x[:, :2], 1, step=2),
        replaced(X, np.s_[:, ::2], -X[:, :2]),
    ),
    "itemset": (lambda x: x.itemset(5, -1), replaced(X, (0, 1, 1), -1)),
    "take": (
        lambda x: (x.take(Tensor([-1, 30])), x.take(Tensor([-1, 5]), 1, "wrap")),
        (X.take([-1, 30], mode="clip"), X.take([-1, 5], 1, mode="wrap")),
    ),
    "choose": (lambda x: Tensor([1, 0, 5, 0]).choose(x), np.choose([1, 0, 5, 0], X, mode="clip")),
    "topk": (
        lambda x: (x.topk(2, 1)[0], x.topk(1, largest=False)[0]),
        (-np.sort(-X, 1)[:, :2], X.min(-1, keepdims=True)),
    ),
    "median": (lambda x: x.median(1), (np.median(X, 1), X.argsort(1)[:, 1])),
    "quantile": (lambda x: x.quantile(0.25, 2), np.quantile(X, 0.25, 2).astype(np.float32)),
    "bucketize": (
        lambda x: [ops.bucketize(x, [3, 9.5], right=right) for right in (False, True)],
        [np.searchsorted([3, 9.5], X, side).astype(np.int32) for side in ("left", "right")],
    ),
    "bincount": (
        lambda x: Tensor([1, 3, 1, 0]).bincount(x[0, 0], 6),
        np.float32(np.bincount([1, 3, 1, 0], V, 6)),
    ),
    "unique": (lambda x: ops.unique(x // 9), (np.float32([0, 1, 2]), np.int32(X // 9))),
    "arange": (
        lambda x: (ops.arange(3), ops.arange(1, 2, 0.25)),
        (np.arange(3), np.float32([1, 1.25, 1.5, 1.75])),
    ),
    "full": (lambda x: ops.full((2,), 2**60 + 1), np.full(2, 2**60 + 1)),
    "sequence_mask": (lambda x: ops.sequence_mask(Tensor([2, 0])), np.arange(2) < [[2], [0]]),
    "pad": (
        lambda x: [ops.pad(x, (1, 2, 1, 0), mode) for mode in ("reflect", "replicate", "circular")],
        [padded(mode) for mode in ("reflect", "edge", "wrap")],
    ),
    "wrap_and_crop": (lambda x: ops.pad(x, (1, -1), "circular"), X[..., [2, 0, 1, 2]]),
    "pad_layers": (
        lambda x: (
            nn.ConstantPad2d((1, 2, 1, 0), 0.5)(x),
            nn.Pad(((0, 0), (1, 0), (1, 2)), "SYMMETRIC")(x),
        ),
        (padded("constant", constant_values=0.5), padded("symmetric")),
    ),
    "fold": (
        lambda x: ops.fold(ops.unfold(x[None], (1, 2)), (3, 4), (1, 2)),
        X[None] * np.float32([1, 2, 2, 1]),
    ),
    "pixel_shuffle": (
        lambda x: nn.PixelShuffle(2)(x.reshape(8, 1, 3)),
        shuffled(X.reshape(8, 1, 3)),
    ),
    "pixel_unshuffle": (
        lambda x: ops.pixel_unshuffle(Tensor(shuffled(X.reshape(8, 1, 3))), 2),
        X.reshape(8, 1, 3),
    ),
    "channel_shuffle": (
        lambda x: nn.ChannelShuffle(2)(x.reshape(1, 6, 4)),
        X.reshape(1, 6, 4)[:, [0, 3, 1, 4, 2, 5]],
    ),
    "numpy_creation": (
        lambda x: (
            mnp.array([1, 2]),
            mnp.arange(3, 1),
            mnp.eye(2, 3, 1),
            mnp.linspace(0, 1, 4, False),
        ),
        (
            np.int32([1, 2]),
            np.int32([]),
            np.eye(2, 3, 1, np.float32),
            np.float32([0, 0.25, 0.5, 0.75]),
        ),
    ),
    "numpy_shapes": (
        lambda x: (mnp.tile(x, 2), mnp.flip(x), mnp.roll(x, 1, (0, 2)), *mnp.split(x, 2, 2)),
        (np.tile(X, 2), np.flip(X), np.roll(X, 1, (0, 2)), *np.split(X, 2, 2)),
    ),
    "numpy_math": (
        lambda x: (mnp.where(x > 9, x, 0), mnp.mean(x, 2, keepdims=True), mnp.divide([1], [2])),
        (np.where(X > 9, X, 0), X.mean(2, keepdims=True), np.float32([0.5])),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_function_matches_numpy(name, mode):
    function, want = CASES[name]

    class Net(nn.Cell):
        def construct(self, x):
            return function(x)

    got = Net()(Tensor(X))
    pairs = [(got, want)] if isinstance(want, np.ndarray) else zip(got, want, strict=True)
    for ours, theirs in pairs:
        np.testing.assert_array_equal(ours.asnumpy(), theirs, strict=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.squeeze(1), ValueError, "must have size 1"),
        (lambda x: x.broadcast_to((-1, 2, 3, 4)), ValueError, "broadcasts to"),
        (lambda x: x.split([1, 1], 1), ValueError, "add up to 3"),
        (lambda x: x.flatten(start_dim=True), TypeError, "start_dim"),
        (lambda x: x.moveaxis((0, 0), (1, 2)), ValueError, "each once"),
        (lambda x: x.tile((2**30, 2**30, 2**30)), ValueError, "overflows"),
        (lambda x: ops.slice(x, (0, 0, 3), (1, 1, 2)), ValueError, "reach past"),
        (lambda x: ops.pad(x, (4, 0), "reflect"), ValueError, "do not fit"),
        (lambda x: ops.pad(x, (1, 0), "reflect", 1), ValueError, "value"),
        (lambda x: ops.stack([x, x[0]]), ValueError, "that of the first"),
        (lambda x: ops.matrix_diag_part(x, 4), ValueError, "must name diagonals"),
        (lambda x: ops.arange(5, 1), ValueError, "away from limit"),
        (lambda x: ops.bincount(Tensor([-1])), RuntimeError, "got -1"),
        (lambda x: x.quantile(1.5), ValueError, "q must be"),
    ],
)
def test_bad_arguments_name_their_fault(call, error, words):
    with pytest.raises(error, match=words):
        call(Tensor(X))


def test_adjoints_conjugate():
    z = np.complex64(M + 1j * X[1])
    for ours in (Tensor(z).H, Tensor(z).mH):
        np.testing.assert_array_equal(ours.asnumpy(), z.conj().T)
    np.testing.assert_array_equal(Tensor(z).mT.asnumpy(), z.T)


def test_complex_tensors_are_written_and_padded():
    z = np.complex64(M + 1j * X[1])
    ours = Tensor(z)
    ours[0], ours[[1], [2]] = 2j, 3
    want = np.pad(
        np.triu(replaced(replaced(z, 0, 2j), (1, 2), 3)), ((0, 0), (1, 0)), constant_values=5
    )
    np.testing.assert_array_equal(ops.pad(ours.triu(), (1, 0), value=5).asnumpy(), want)


def test_embedding_sums_the_gradients_of_repeated_rows(mode):
    layer = nn.Embedding(3, 4, embedding_table=Tensor(M), padding_idx=1)
    ids = Tensor([[2, 1], [2, 7]])
    np.testing.assert_array_equal(layer(ids).asnumpy(), [[M[2], 0 * V], [M[2], 0 * V]])
    (gradient,) = ms.grad(layer, None, layer.trainable_params())(ids)
    assert gradient[:, 0].tolist() == [0, 1, 2]
