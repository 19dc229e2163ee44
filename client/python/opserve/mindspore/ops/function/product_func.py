"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, function_of, method, op, plain
from opserve.mindspore._operands import axes_of, checked, reshaped

bmm = method(function_of("BatchMatMul", "input_x", "mat2"))
mm = method(function_of("MatMul", "input", "mat2"))
ger = outer = method(function_of("Ger", "input", "vec2"))
cross = method(function_of("Cross", "input", "other", dim=None))
bias_add = function_of("BiasAdd", "input_x", "bias")


def dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return op("Dense", input, weight, bias)


def bidense(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    product = einsum("...i,oij,...j->...o", input1, weight, input2)
    return product if bias is None else product + bias


def _term(labels: Sequence[Any]) -> str:
    letters = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))
    if any(label is not ... and label not in letters for label in labels):
        raise ValueError(f"a label is an ellipsis or an int from 0 to 51, got {labels}")
    return "".join(letters.get(label, "...") for label in labels)


def einsum(equation: Any, *operands: Any) -> Any:
    """Takes an equation, or as NumPy does, each operand before a list of its labels."""
    if isinstance(equation, Tensor):
        given = (equation, *operands)
        result = f"->{_term(given[-1])}" if len(given) % 2 else ""
        equation, operands = ",".join(map(_term, given[1::2])) + result, given[:-1:2]
    return op("Einsum", operands, equation=equation)


@method
def matmul(input: Tensor, other: Tensor) -> Any:
    """As in NumPy."""
    if checked(input).ndim == 1:
        row = matmul(reshaped(input, 1, input.size), other)
        return op("Squeeze", row, axis=-2 if other.ndim > 1 else -1)
    if checked(other).ndim == 1:
        return op("Squeeze", matmul(input, reshaped(other, other.size, 1)), axis=-1)
    return op("MatMul" if input.ndim == other.ndim == 2 else "BatchMatMul", input, other)


def mv(mat: Tensor, vec: Tensor) -> Any:
    if (checked(mat).ndim, checked(vec).ndim) != (2, 1):
        raise ValueError(f"mv takes a matrix and a vector, got shapes {mat.shape} and {vec.shape}")
    return matmul(mat, vec)


def _contract(x: Tensor, y: Tensor, summed: Sequence[Sequence[int]], batch: int = 0) -> Any:
    """Sums over some axes of each. The first `batch` axes are shared."""
    left, right = (axes_of(z, axes) if axes else () for z, axes in zip((x, y), summed, strict=True))
    inner, other = [x.shape[i] for i in left], [y.shape[i] for i in right]
    # The axes are merged, so MindSpore also takes sizes that match in reverse.
    if inner not in (other, other[::-1]) or x.shape[:batch] != y.shape[:batch]:
        raise ValueError(f"axes {left} of shape {x.shape} do not match axes {right} of {y.shape}")
    shape = list(x.shape[:batch])
    matrices = []
    for z, axes in (x, left), (y, right):
        kept = [i for i in range(batch, z.ndim) if i not in axes]
        sizes = [z.shape[i] for i in kept]
        ordered = op("Transpose", z, perm=(*range(batch), *kept, *axes))
        matrices.append(reshaped(ordered, *z.shape[:batch], math.prod(sizes), math.prod(inner)))
        shape += sizes
    return reshaped(op("BatchMatMul", *matrices, transpose_b=True), *shape)


def tensor_dot(x1: Tensor, x2: Tensor, axes: Any) -> Any:
    axes = plain(axes)
    if isinstance(axes, int):
        if axes < 0:
            raise ValueError(f"axes must not be negative, got {axes}")
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    if len(axes) != 2:
        raise ValueError(f"axes must be an int or a pair, got {axes}")
    return _contract(checked(x1), checked(x2), [(i,) if isinstance(i, int) else i for i in axes])


def batch_dot(x1: Tensor, x2: Tensor, axes: Any = None) -> Any:
    if checked(x1).ndim < 2 or checked(x2).ndim < 2:
        raise ValueError(f"batch_dot takes at least two axes, got {x1.shape} and {x2.shape}")
    if axes is None:
        axes = -1, -2 if x2.ndim > 2 else -1
    pair = (axes, axes) if isinstance(axes, int) else axes
    result = _contract(x1, x2, [(axis,) for axis in pair], batch=1)
    return reshaped(result, result.size, 1) if result.ndim == 1 else result


@method
def dot(input: Tensor, other: Tensor) -> Any:
    if checked(input).ndim < 2 or checked(other).ndim < 2:
        raise ValueError(f"dot takes at least two axes, got {input.shape} and {other.shape}")
    return tensor_dot(input, other, (-1, -2))


@method
def inner(input: Tensor, other: Tensor) -> Any:
    if checked(input).ndim == 0 or checked(other).ndim == 0:
        return op("Mul", input, other)
    return tensor_dot(input, other, (-1, -1))


def vecdot(x: Tensor, y: Tensor, *, axis: int = -1) -> Any:
    return op("ReduceSum", op("Mul", x, y), axis=axis)


def kron(input: Tensor, other: Tensor) -> Any:
    rank = max(checked(input).ndim, checked(other).ndim)
    coarse, fine = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    left = reshaped(input, *(size for one in coarse for size in (one, 1)))
    right = reshaped(other, *(size for one in fine for size in (1, one)))
    return reshaped(left * right, *(a * b for a, b in zip(coarse, fine, strict=True)))


def _add_product(x: Tensor, product: Tensor, beta: float, alpha: float) -> Any:
    """With a beta of 0, NaN in x does not pass."""
    scaled = product if alpha == 1 else op("Mul", product, alpha)
    if beta == 0:
        return op("Add", op("ZerosLike", x), scaled)
    return op("Add", x if beta == 1 else op("Mul", x, beta), scaled)


@method
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    return _add_product(input, mm(mat1, mat2), beta, alpha)


@method
def addmv(input: Tensor, mat: Tensor, vec: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    return _add_product(input, mv(mat, vec), beta, alpha)


@method
def addr(x: Tensor, vec1: Tensor, vec2: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    return _add_product(x, outer(vec1, vec2), beta, alpha)


@method
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, beta: float = 1, alpha: float = 1
) -> Any:
    return _add_product(input, bmm(batch1, batch2), beta, alpha)


@method
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Any:
    return _add_product(input, einsum("bij,bjk->ik", batch1, batch2), beta, alpha)
