"""Methods for shapes and indices whose arguments are not those of their functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, as_tensor, mstype
from opserve.mindspore._shapes import axis_in, check_int, check_tensor, run, unpacked
from opserve.mindspore.ops.function import (
    creation_func,
    diagonal_func,
    index_func,
    join_func,
    search_func,
    shape_func,
)


def reshape(self: Tensor, *shape: Any) -> Tensor:
    return run("Reshape", self, shape=unpacked(shape))


def view(self: Tensor, *shape: Any) -> Tensor:
    if not shape:
        raise ValueError("view needs a shape")
    return reshape(self, *shape)


def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return reshape(self, check_tensor(other, "other").shape)


view_as = reshape_as


def expand_as(self: Tensor, x: Tensor) -> Tensor:
    return shape_func.broadcast_to(self, check_tensor(x, "x").shape)


def flatten(self: Tensor, order: str = "C", *, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return shape_func.flatten(self, order, start_dim=start_dim, end_dim=end_dim)


def resize(self: Tensor, *new_shape: Any) -> Tensor:
    if not new_shape:
        return self
    shape = unpacked(new_shape)
    return reshape(run("PadV3", self.ravel(), paddings=(0, math.prod(shape) - self.size)), shape)


def transpose(self: Tensor, *axes: Any) -> Tensor:
    is_reversed = not axes or axes[0] is None
    return run("Transpose", self, perm=range(self.ndim)[::-1] if is_reversed else unpacked(axes))


permute = transpose


T = property(lambda self: transpose(self))
H = property(lambda self: transpose(self.conj() if self.dtype.is_complex else self))
mT = property(lambda self: shape_func.swapaxes(self, -2, -1))
mH = property(lambda self: shape_func.adjoint(self))


def tile(self: Tensor, reps: Any) -> Tensor:
    return run("Tile", self, multiples=reps)


def repeat(self: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    return shape_func.repeat_interleave(self, repeats, axis)


def repeat_interleave(self: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    return shape_func.repeat_interleave(self, repeats, dim)


def new_zeros(self: Tensor, size: Any, *, dtype: Any = None) -> Tensor:
    return creation_func.zeros(size, self.dtype if dtype is None else dtype)


def new_ones(self: Tensor, size: Any, *, dtype: Any = None) -> Tensor:
    return creation_func.ones(size, self.dtype if dtype is None else dtype)


def fill(self: Tensor, value: Any) -> Tensor:
    if value is None and not self.dtype.is_floating:
        raise TypeError(f"None stands for NaN, which {self.dtype} cannot hold")
    return creation_func.fills(self, math.nan if value is None else value)


fills = fill


def fill_diagonal(self: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    return run("FillDiagonal", self, fill_value=fill_value, wrap=wrap)


def diagonal(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return diagonal_func.diagonal(self, offset, axis1, axis2)


def trace(
    self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Tensor:
    return run("ReduceSum", as_tensor(diagonal(self, offset, axis1, axis2), dtype), axis=-1)


def _within(indices: Any, size: int, mode: str) -> Tensor:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'mode must be "raise", "wrap" or "clip", got {mode!r}')
    indices = as_tensor(indices)
    if mode == "clip":
        return run("Minimum", run("Maximum", indices, 0), size - 1)
    return run("FloorMod", indices, size) if mode == "wrap" else as_tensor(indices)


def take(self: Tensor, indices: Any, axis: int | None = None, mode: str = "clip") -> Tensor:
    x = self.ravel() if axis is None else self
    axis = axis_in(x.ndim, 0 if axis is None else axis)
    return run("Gather", x, _within(indices, x.shape[axis], mode), axis=axis)


def choose(self: Tensor, choices: Any, mode: str = "clip") -> Tensor:
    options = [as_tensor(choice) for choice in choices]
    shape = np.broadcast_shapes(self.shape, *(option.shape for option in options))
    table = join_func.stack([shape_func.broadcast_to(option, shape) for option in options])
    index = _within(as_tensor(self, mstype.int64), len(options), mode)
    return run("GatherD", table, shape_func.broadcast_to(index, (1, *shape)), dim=0)[0]


def searchsorted(self: Tensor, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", got {side!r}')
    sequence = self if sorter is None else self[sorter]
    values = as_tensor(
        v, None if isinstance(v, Tensor) or not self.dtype.is_floating else self.dtype
    )
    if values.dtype is not self.dtype:
        sequence, values = sequence.astype(mstype.float64), values.astype(mstype.float64)
    return search_func.searchsorted(sequence, values, out_int32=True, right=side == "right")


def itemset(self: Tensor, *args: Any) -> Tensor:
    """Gives a copy with one element changed. A lone index counts row-major."""
    if len(args) not in (1, 2) or (len(args) == 1 and self.size != 1):
        raise ValueError("itemset takes an index and a value, or a value for a lone element")
    index = args[0] if len(args) == 2 else 0
    if not isinstance(index, tuple):
        return reshape(
            itemset(self.ravel(), (check_int(index, "the index"),), args[-1]), self.shape
        )
    if len(index) != self.ndim:
        raise ValueError(f"the index needs a position on each of {self.ndim} axes, got {index}")
    result = self.copy()
    result[index] = args[-1]
    return result


def index_add(self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    return index_func.index_add(self, index, source if alpha == 1 else source * alpha, dim)


def index_put(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    return run("IndexPut", self, values, indices, accumulate=accumulate)


def masked_scatter(self: Tensor, mask: Tensor, x: Tensor) -> Tensor:
    return run("MaskedScatter", self, mask, x)


def _scatter(name: str) -> Any:
    def scatter(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return run(name, self, indices, updates)

    return scatter


scatter_add = _scatter("TensorScatterAdd")
scatter_sub = _scatter("TensorScatterSub")
scatter_mul = _scatter("TensorScatterMul")
scatter_div = _scatter("TensorScatterDiv")
scatter_max = _scatter("TensorScatterMax")
scatter_min = _scatter("TensorScatterMin")
