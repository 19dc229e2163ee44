"""The mathematical functions, methods and layers, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opserve.mindspore as ms
from opserve.mindspore import Tensor, nn, ops

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(-2, 2, (2, 3, 4)).astype(np.float32)
CUBE = RANDOM.uniform(-2, 2, (3, 4, 2)).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# Ours on X and Y, and NumPy's.
CASES = {
    "subtract": (lambda x, y: x.subtract(y, alpha=2), X - 2 * Y),
    "div": (lambda x, y: x.div(y, rounding_mode="trunc"), np.trunc(X / Y)),
    "remainder": (lambda x, y: x.remainder(y), X % Y),
    "addcmul": (lambda x, y: x.addcmul(y, y, 0.5), X + 0.5 * Y * Y),
    "exp_of_ints": (lambda x, y: x.int().exp(), np.exp(np.trunc(X))),
    "log2": (lambda x, y: x.abs().log2(), np.log2(abs(X))),
    "logaddexp": (lambda x, y: ops.logaddexp(x * 100, y), np.logaddexp(X * 100, Y)),
    "logaddexp2": (ops.logaddexp2, np.logaddexp2(X, Y)),
    "copysign": (ops.copysign, np.copysign(X, Y)),
    "clamp": (lambda x, y: x.clamp(-1, 0.5), X.clip(-1, 0.5)),
    "where": (lambda x, y: ops.where(x > y, 2.0, y), np.where(X > Y, 2, Y)),
    "logical_xor": (lambda x, y: ops.logical_xor(x.int(), y > 0), (abs(X) >= 1) ^ (Y > 0)),
    "sum": (lambda x, y: x.sum(1, keepdims=True, initial=2), X.sum(1, keepdims=True) + 2),
    "sum_to_size": (lambda x, y: x.sum_to_size(4), X.sum(0)),
    "count_nonzero": (lambda x, y: (x > 0).count_nonzero(0), (X > 0).sum(0, np.int32)),
    "nanmean": (lambda x, y: x.sqrt().nanmean(), np.sqrt(X[X >= 0]).mean()),
    "max": (lambda x, y: ops.max(x, 1)[0], X.max(1)),
    "amin": (lambda x, y: x.amin(0, initial=0.5, where=y > 0), X.min(0, initial=0.5, where=Y > 0)),
    "argmax": (lambda x, y: x.argmax(), X.argmax()),
    "var": (lambda x, y: x.var(1, ddof=2), X.var(1, ddof=2)),
    "std": (lambda x, y: x.std(ddof=1), X.std(ddof=1)),
    "logsumexp": (lambda x, y: x.logsumexp(-1), np.log(np.exp(X).sum(-1))),
    "cumsum": (lambda x, y: x.cumsum(), X.cumsum()),
    "diff": (lambda x, y: x.diff(2), np.diff(X, 2)),
    "trapz": (lambda x, y: ops.trapz(y, x), ((Y[:, 1:] + Y[:, :-1]) / 2 * np.diff(X)).sum(1)),
    "norm": (lambda x, y: x.norm(3, 1), np.linalg.norm(X, 3, 1)),
    "matrix_norm_1": (lambda x, y: x.norm(1), np.linalg.norm(X, 1)),
    "matrix_norm_inf": (lambda x, y: x.norm(-math.inf), np.linalg.norm(X, -np.inf)),
    "clip_by_global_norm": (
        lambda x, y: ops.clip_by_global_norm((x, y))[1],
        Y / np.linalg.norm([X, Y]),
    ),
    "vector_matmul": (lambda x, y: x[0] @ Tensor(CUBE), X[0] @ CUBE),
    "vectors_matmul": (lambda x, y: x[0] @ y[0], X[0] @ Y[0]),
    "tensor_dot": (lambda x, y: ops.tensor_dot(x, Tensor(CUBE), 2), np.tensordot(X, CUBE)),
    "batch_dot": (lambda x, y: ops.batch_dot(x, Tensor(CUBE)), np.einsum("bi,bij->bj", X, CUBE)),
    "einsum_of_lists": (lambda x, y: ops.einsum(x, [0, 1], y, [2, 1], [2, 0]), Y @ X.T),
    "kron": (lambda x, y: ops.kron(x, y[0]), np.kron(X, Y[0])),
    "addr": (lambda x, y: x.addr(y[:, 0], y[0], 2, 3), 2 * X + 3 * np.outer(Y[:, 0], Y[0])),
    "softplus": (
        lambda x, y: ops.softplus(x, 2, 3),
        np.where(X > 1.5, X, np.log1p(np.exp(2 * X)) / 2),
    ),
    "glu": (lambda x, y: nn.GLU()(x), X[:, :2] * sigmoid(X[:, 2:])),
    "log_sigmoid": (lambda x, y: nn.LogSigmoid()(x), np.log(sigmoid(X))),
    "prelu": (lambda x, y: nn.PReLU(4)(x), np.where(X > 0, X, X / 4)),
    "dense": (
        lambda x, y: nn.Dense(4, 3, Tensor(Y), "ones", activation="relu")(x),
        np.maximum(X @ Y.T + 1, 0),
    ),
    "bidense": (
        lambda x, y: ops.bidense(x, y[:, :2], Tensor(CUBE)),
        np.einsum("ni,oij,nj->no", X, CUBE, Y[:, :2]),
    ),
    "hann_window": (lambda x, y: x * ops.hann_window(4, False), X * np.hanning(4).astype("f4")),
}


@pytest.mark.parametrize("name", CASES)
def test_a_function_agrees_with_numpy(name):
    function, expected = CASES[name]
    result = function(Tensor(X), Tensor(Y)).asnumpy()
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (ops.elu, [1000, 0], [1, 1]),
        (ops.celu, [1000, 0], [1, 1]),
        (ops.Softplus, [0, 1000, -1000], [0.5, 1, 0]),
        (ops.hardsigmoid, [-3, 3], [0, 0]),
        (ops.softshrink, [-0.5, 0.5, 1], [0, 0, 1]),
        (ops.sinc, [0], [0]),
        (ops.erfinv, [0], [math.sqrt(math.pi) / 2]),
        (ops.norm, [0, 0], [0, 0]),
        (ops.std, [2, 2], [0, 0]),
        (lambda x: ops.cumprod(x, 0), [2, 0, 3], [1, 8, 0]),
        (lambda x: ops.max(x, 0)[0], [5, 5], [1, 0]),
    ],
)
def test_gradients_are_finite_at_corners_and_far_out(function, x, expected):
    function = function() if isinstance(function, type) else function
    assert_allclose(ms.grad(function)(Tensor(x, ms.float32)).asnumpy(), expected, atol=1e-6)


def test_an_optimiser_stores_the_state_that_it_does_not_return(mode):
    class Step(nn.Cell):
        def __init__(self):
            super().__init__()
            self.weight = ms.Parameter(Tensor([1.0], ms.float32))
            self.velocity = ms.Parameter(Tensor([0.0], ms.float32))

        def construct(self, grad):
            return ops.ApplyMomentum()(self.weight, self.velocity, 0.5, grad, 0.5)

    step = Step()
    assert [step(Tensor([2.0], ms.float32)).item() for _ in range(2)] == [0, -1.5]
    assert step.velocity.item() == 3


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ops.einsum("ij,jk", x, x), ValueError, "must have the size 4"),
        (lambda x: ops.einsum("ii", x), ValueError, "must have the size 3"),
        (lambda x: ops.einsum("ij->k", x), ValueError, "no operand"),
        (lambda x: ops.einsum("i.j", x), ValueError, "letters"),
        (lambda x: ops.einsum("ij,j", x), ValueError, "2 operands"),
        (lambda x: ops.bitwise_and(x.int(), x), TypeError, "dtype"),
        (lambda x: ops.assign(ms.Parameter(x.int()), x), TypeError, "cannot hold"),
        (lambda x: ops.assign(ms.Parameter(x), x[0]), ValueError, "shape"),
        (lambda x: ops.CheckNumerics()(x.log()), ValueError, "NaN"),
        (lambda x: ops.argmax(x[:0], 0), ValueError, "empty"),
        (lambda x: ops.cdist(x, x[:, :1]), ValueError, "same last size"),
        (lambda x: ops.SparseApplyAdagrad(0.1)(x, x, x[:1], Tensor([3])), RuntimeError, "got 3"),
    ],
)
def test_a_bad_call_names_its_cause(call, error, words):
    with pytest.raises(error, match=words):
        call(Tensor(X)).asnumpy()


def test_a_batch_of_int8_products_gives_int32():
    x = ms.Tensor(np.full((1, 2, 3), -128, np.int8))
    y = ops.BatchMatMul(transpose_b=True)(x, x)
    assert (y.dtype, y.tolist()) == (ms.int32, [[[3 * 128**2] * 2] * 2])


@pytest.mark.parametrize("order", [2, -2, "nuc"])
@pytest.mark.parametrize("keep", [False, True])
def test_norms_of_singular_values(order, keep):
    wanted = np.linalg.norm(CUBE, order, (2, 0), keep)
    assert_allclose(ops.norm(Tensor(CUBE), order, (2, 0), keep).asnumpy(), wanted, rtol=1e-5)
