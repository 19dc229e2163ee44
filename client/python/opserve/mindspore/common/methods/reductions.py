"""Reductions and choices, whose methods take other arguments than their functions."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, mstype, op
from opserve.mindspore._operands import in_dtype, reshaped
from opserve.mindspore.ops.function import reduce_func


def sum(
    self: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    total = reduce_func.sum(self, axis, keepdims, dtype=dtype)
    return total if initial is None else in_dtype(total + initial, total.dtype)


def sum_to_size(self: Tensor, *size: Any) -> Any:
    shape = tuple(size[0]) if len(size) == 1 and isinstance(size[0], tuple | list) else size
    padded = (1,) * (self.ndim - len(shape)) + shape
    if len(shape) > self.ndim or any(
        a not in (1, b) for a, b in zip(padded, self.shape, strict=True)
    ):
        raise ValueError(f"the shape {shape} does not broadcast to {self.shape}")
    axes = [i for i, one in enumerate(padded) if one == 1]
    return reshaped(op("ReduceSum", self, axis=axes, skip_mode=True), *shape)


def max(
    self: Tensor,
    axis: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
    return_indices: bool = False,
) -> Any:
    function = reduce_func.max if return_indices else reduce_func.amax
    return function(self, axis, keepdims, initial=initial, where=where)


def min(
    self: Tensor,
    axis: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = True,
    return_indices: bool = False,
) -> Any:
    function = reduce_func.min if return_indices else reduce_func.amin
    return function(self, axis, keepdims, initial=initial, where=where)


def ptp(self: Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    return max(self, axis, keepdims) - min(self, axis, keepdims)


def argmax(self: Tensor, axis: int | None = None, keepdims: bool = False) -> Any:
    return reduce_func.argmax(self, axis, keepdims)


def argmax_with_value(self: Tensor, axis: int = 0, keep_dims: bool = False) -> Any:
    return reduce_func.max(self, axis, keep_dims)


def argmin_with_value(self: Tensor, axis: int = 0, keep_dims: bool = False) -> Any:
    return reduce_func.min(self, axis, keep_dims)


def logsumexp(self: Tensor, axis: Any, keepdims: bool = False) -> Any:
    return reduce_func.logsumexp(self, axis, keepdims)


def cumsum(self: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    if dtype is None and not self.dtype.is_floating and self.itemsize < 4:
        dtype = mstype.int32
    return reduce_func.cumsum(reshaped(self, self.size) if axis is None else self, axis or 0, dtype)


def select(self: Tensor, condition: Tensor, y: Any) -> Any:
    return op("Select", condition, self, y)


where = select
