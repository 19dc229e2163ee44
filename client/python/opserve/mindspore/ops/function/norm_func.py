"""Norms and distances, and clipping by them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method, op
from opserve.mindspore._operands import axes_of, checked, in_dtype

cdist = function_of("Cdist", "x1", "x2", p=2.0)
pdist = function_of("Pdist", "input", p=2.0)


def vector_norm(
    x: Tensor, ord: float = 2, axis: Any = None, keepdims: bool = False, *, dtype: Any = None
) -> Any:
    return op("LpNorm", in_dtype(x, dtype), axis=axis, p=ord, keep_dims=keepdims, epsilon=0)


def matrix_norm(
    A: Tensor, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False, *, dtype: Any = None
) -> Any:
    axes = axes_of(checked(A), axis)
    if len(axes) != 2 or axes[0] == axes[1]:
        raise ValueError(f"a matrix norm takes two different axes, got {axis}")
    if ord == "fro":
        return vector_norm(A, 2, axes, keepdims, dtype=dtype)
    if ord in (2, -2, "nuc"):
        singular = op("Svd", in_dtype(A, dtype).movedim(axes, (-2, -1)), compute_uv=False)[0]
        size = op({2: "ReduceMax", -2: "ReduceMin", "nuc": "ReduceSum"}[ord], singular, axis=-1)
        return (
            size.reshape([1 if i in axes else n for i, n in enumerate(A.shape)])
            if keepdims
            else size
        )
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"there is no matrix norm {ord!r}")
    sums = vector_norm(A, 1, axes[1] if math.isinf(ord) else axes[0], True, dtype=dtype)
    return op("ReduceMax" if ord > 0 else "ReduceMin", sums, axis=axes, keep_dims=keepdims)


@method
def norm(
    A: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    axes = axes_of(checked(A), dim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(A, 2 if ord is None else ord, axes, keepdim, dtype=dtype)
    return matrix_norm(A, ord, axes, keepdim, dtype=dtype)


@method
def renorm(input: Tensor, p: float, axis: int, maxnorm: float) -> Any:
    return op("Renorm", input, p=p, dim=axis, maxnorm=maxnorm)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Any:
    return vector_norm(op("Sub", input, other), p)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Any:
    products = op("Mul", x1, x2)
    x1, x2 = (op("BroadcastTo", x, shape=products.shape) for x in (x1, x2))
    lengths = vector_norm(x1, 2, dim) * vector_norm(x2, 2, dim)
    return op("ReduceSum", products, axis=dim) / op("Maximum", lengths, eps)


def _joint_norm(tensors: Sequence[Tensor], order: float) -> Any:
    widest = "float64" if any(x.itemsize == 8 for x in tensors) else "float32"
    return vector_norm(op("Stack", [vector_norm(x, order, dtype=widest) for x in tensors]), order)


def _scaled(tensors: Sequence[Tensor], scale: Tensor) -> tuple[Tensor, ...]:
    return tuple(as_tensor(op("Mul", x, scale), x.dtype) for x in tensors)


def clip_by_global_norm(
    x: Sequence[Tensor], clip_norm: float = 1.0, use_norm: None = None
) -> tuple[Tensor, ...]:
    if use_norm is not None or clip_norm <= 0:
        raise ValueError(
            f"clip_norm must be positive and use_norm None, got {clip_norm}, {use_norm}"
        )
    return _scaled(x, clip_norm / op("Maximum", _joint_norm(x, 2), clip_norm))


def clip_by_norm(
    x: Any, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Any:
    tensors = [x] if isinstance(x, Tensor) else x
    total = _joint_norm(tensors, norm_type)
    if error_if_nonfinite and not op("IsFinite", total):
        raise RuntimeError("the norm is not finite, so it cannot be clipped")
    results = _scaled(tensors, op("Minimum", max_norm / (total + 1e-6), 1))
    return results[0] if isinstance(x, Tensor) else type(x)(results)
