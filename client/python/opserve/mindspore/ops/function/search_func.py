"""Functions that sort, search and count."""

from __future__ import annotations

import operator
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method, mstype
from opserve.mindspore._shapes import check_int, check_tensor, run, run_many
from opserve.mindspore.ops.function import join_func, shape_func

sort = method(function_of("Sort", "input_x", axis=-1, descending=False))
top_k = method(function_of("TopK", "input_x", "k", sorted=True))
nonzero = argwhere = method(function_of("NonZero", "input"))
unique_with_pad = method(function_of("UniqueWithPad", "x", "pad_num"))
histc = method(function_of("Histogram", "input", bins=100, min=0.0, max=0.0))


@method
def argsort(input: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return run_many("Sort", check_tensor(input), axis=axis, descending=descending)[1]


@method
def msort(input: Tensor) -> Tensor:
    return run_many("Sort", check_tensor(input), axis=0)[0]


@method
def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    axis = -1 if dim is None else dim
    if not largest:
        return tuple(join_func.narrow(x, axis, 0, operator.index(k)) for x in sort(input, axis))
    found = top_k(shape_func.movedim(input, axis, -1), k, sorted)
    return tuple(shape_func.movedim(x, -1, axis) for x in found)


def intopk(x1: Tensor, x2: Tensor, k: int) -> Tensor:
    return run("InTopK", x1, x2, k=k)


@method
def median(input: Tensor, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, ...]:
    return run_many("Median", check_tensor(input), axis=axis, keep_dims=keepdims)


@method
def nanmedian(input: Tensor, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, ...]:
    return run_many("Median", check_tensor(input), axis=axis, keep_dims=keepdims, ignore_nan=True)


def _fractions(q: Any) -> Tensor:
    return q if isinstance(q, Tensor) else Tensor(q, mstype.float64)


@method
def quantile(input: Tensor, q: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return run("Quantile", input, _fractions(q), dim=axis, keep_dims=keepdims)


@method
def nanquantile(input: Tensor, q: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return run("Quantile", input, _fractions(q), dim=axis, keep_dims=keepdims, ignore_nan=True)


def searchsorted(
    sorted_sequence: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    dtype = mstype.int32 if out_int32 else mstype.int64
    return run("SearchSorted", sorted_sequence, values, dtype=dtype, right=right)


def bucketize(input: Tensor, boundaries: Any, *, right: bool = False) -> Tensor:
    values = input if check_tensor(input).dtype.is_floating else input.astype(mstype.float64)
    return searchsorted(as_tensor(boundaries, values.dtype), values, out_int32=True, right=right)


@method
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    if weights is None:
        weights = run("Ones", shape=check_tensor(input).shape)
    counts = run("SegmentSum", check_tensor(weights, "weights"), input)
    missing = max(check_int(minlength, "minlength", 0) - len(counts), 0)
    return run("Pad", counts, paddings=[(0, missing)])


def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    values, idx = run_many("Unique", shape_func.ravel(input))
    return values, idx.reshape(input.shape)


@method
def unique_consecutive(
    input: Tensor, return_idx: bool = False, return_counts: bool = False, axis: int | None = None
) -> Any:
    values, idx, counts = run_many(
        "UniqueConsecutive", input, return_idx=return_idx, return_counts=return_counts, axis=axis
    )
    extras = (idx,) * return_idx + (counts,) * return_counts
    return (values, *extras) if extras else values
