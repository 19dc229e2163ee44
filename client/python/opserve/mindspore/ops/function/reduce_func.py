"""Reductions, statistics and running results."""

from __future__ import annotations

import builtins
import math
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method, mstype, op
from opserve.mindspore._operands import axes_of, checked, floating, in_dtype, reshaped

reduce_sum = function_of("ReduceSum", "x", axis=())
reduce_mean = function_of("ReduceMean", "x", axis=())
reduce_prod = function_of("ReduceProd", "x", axis=())
reduce_max = function_of("ReduceMax", "x", axis=())
reduce_min = function_of("ReduceMin", "x", axis=())
mean = method(function_of("ReduceMean", "x", axis=None, keep_dims=False))
prod = method(function_of("ReduceProd", "input", axis=None, keep_dims=False))
logcumsumexp = method(function_of("CumulativeLogsumexp", "input", "axis"))


def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if dtype is None and checked(input).dtype.is_bool:
        dtype = mstype.int64
    x = in_dtype(input, dtype)
    return op("ReduceAny" if x.dtype.is_bool else "ReduceSum", x, axis=dim, keep_dims=keepdim)


@method
def all(input: Tensor, axis: Any = None, keep_dims: bool = False) -> Any:
    return op("ReduceAll", in_dtype(input, mstype.bool_), axis=axis, keep_dims=keep_dims)


@method
def any(input: Tensor, axis: Any = None, keep_dims: bool = False) -> Any:
    return op("ReduceAny", in_dtype(input, mstype.bool_), axis=axis, keep_dims=keep_dims)


@method
def count_nonzero(
    x: Tensor, axis: Any = (), keep_dims: bool = False, dtype: Any = mstype.int32
) -> Any:
    return in_dtype(sum(in_dtype(x, mstype.bool_), axis, keep_dims), dtype)


@method
def nansum(input: Tensor, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Any:
    return sum(op("Select", op("IsNan", input), False, input), axis, keepdims, dtype=dtype)


@method
def nanmean(input: Tensor, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Any:
    total = nansum(floating(input), axis, keepdims, dtype=dtype)
    return total / sum(~op("IsNan", input), axis, keepdims)


def logsumexp(input: Tensor, axis: Any, keep_dims: bool = False) -> Any:
    axes = as_tensor(axes_of(checked(input), axis), mstype.int64)
    return op("onnx.ReduceLogSumExp", floating(input), axes, keepdims=keep_dims)


def _candidates(input: Tensor, choose: str, initial: Any, where: Any) -> Any:
    """For an extreme that starts from `initial`, and sees only where `where` holds."""
    if initial is not None:
        initial = as_tensor(initial, checked(input).dtype)
        input = op(choose, input, initial)
    if where is None or where is True:
        return checked(input)
    if initial is None:
        raise ValueError("initial must be given with where")
    return op("Select", where, input, initial)


def _extreme(name: str, x: Tensor, axis: Any, keepdims: bool) -> Any:
    if x.dtype.is_bool:
        name = "ReduceAny" if name == "ReduceMax" else "ReduceAll"
    return op(name, x, axis=axis, keep_dims=keepdims)


@method
def amax(
    input: Tensor,
    axis: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> Any:
    return _extreme("ReduceMax", _candidates(input, "Maximum", initial, where), axis, keepdims)


@method
def amin(
    input: Tensor,
    axis: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> Any:
    return _extreme("ReduceMin", _candidates(input, "Minimum", initial, where), axis, keepdims)


@method
def aminmax(input: Tensor, *, axis: Any = 0, keepdims: bool = False) -> tuple[Any, Any]:
    return amin(input, axis, keepdims), amax(input, axis, keepdims)


def _with_index(end: str, x: Tensor, axis: int | None, keepdims: bool) -> tuple[Any, Any]:
    """As in MindSpore, the index is 0 if there is no axis."""
    if axis is None:
        return _extreme(f"Reduce{end}", x, None, keepdims), Tensor(0, mstype.int64)
    index, values = op(f"Arg{end}WithValue", x, axis=axis, keep_dims=keepdims)
    return values, index


def max(
    input: Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> tuple[Any, Any]:
    return _with_index("Max", _candidates(input, "Maximum", initial, where), axis, keepdims)


def min(
    input: Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> tuple[Any, Any]:
    return _with_index("Min", _candidates(input, "Minimum", initial, where), axis, keepdims)


def _position(name: str, x: Tensor, axis: int | None, keepdims: bool) -> Any:
    if axis is None:
        return op(name, reshaped(checked(x), x.size))
    found = op(name, checked(x), axis=axis)
    return op("ExpandDims", found, axis=axis) if keepdims and x.ndim else found


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return in_dtype(_position("Argmax", input, dim, keepdim), mstype.int64)


@method
def argmin(input: Tensor, axis: int | None = None, keepdims: bool = False) -> Any:
    return _position("Argmin", input, axis, keepdims)


def var_mean(
    input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Any, Any]:
    wide = in_dtype(
        input, mstype.float32 if floating(input).itemsize < 4 else floating(input).dtype
    )
    count = math.prod(input.shape[i] for i in axes_of(input, axis))
    squares = sum(op("SquaredDifference", wide, mean(wide, axis, True)), axis, keepdims)
    results = squares / builtins.max(count - ddof, 0), mean(wide, axis, keepdims)
    variance, average = (in_dtype(y, floating(input).dtype) for y in results)
    return variance, average


def std_mean(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    if ddof in (0, 1):
        return op("ReduceStd", floating(input), axis=axis, unbiased=ddof == 1, keep_dims=keepdims)
    variance, average = var_mean(input, axis, ddof, keepdims)
    return op("Sqrt", variance), average


@method
def var(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    return var_mean(input, axis, ddof, keepdims)[0]


@method
def std(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    return std_mean(input, axis, ddof, keepdims)[0]


def cumsum(x: Tensor, axis: int, dtype: Any = None) -> Any:
    return op("CumSum", in_dtype(x, dtype), axis=axis)


@method
def cumprod(input: Tensor, dim: int, dtype: Any = None) -> Any:
    return op("CumProd", in_dtype(input, dtype), axis=dim)


@method
def cummax(input: Tensor, axis: int) -> Any:
    return op("Cummax", input, axis=axis)


@method
def cummin(input: Tensor, axis: int) -> Any:
    return op("Cummin", input, axis=axis)


def _neighbours(x: Any, axis: int) -> tuple[Any, Any]:
    """All but the first along an axis, and all but the last."""
    before = (slice(None),) * axes_of(checked(x), axis)[0]
    return x[(*before, slice(1, None))], x[(*before, slice(None, -1))]


@method
def diff(x: Tensor, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0 or checked(x).ndim == 0:
        raise ValueError(f"diff takes n >= 0 and at least one axis, got {n} and shape {x.shape}")
    x = op("Concat", [part for part in (prepend, x, append) if part is not None], axis=axis)
    for _ in range(n):
        x = op("NotEqual" if x.dtype.is_bool else "Sub", *_neighbours(x, axis))
    return x


def trapz(y: Tensor, x: Tensor | None = None, *, dx: float = 1.0, dim: int = -1) -> Any:
    heights = op("Add", *_neighbours(floating(y), dim)) / 2
    if x is None:
        return sum(heights * dx, dim)
    if checked(x).ndim == 1:
        x = reshaped(x, x.size, *[1] * (y.ndim - 1 - axes_of(y, dim)[0]))
    return sum(heights * diff(x, axis=axes_of(y, dim)[0] - y.ndim), dim)
