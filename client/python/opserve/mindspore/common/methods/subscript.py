"""NumPy's indexing: slices first, and then arrays of indices on what they leave."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, as_tensor, mstype
from opserve.mindspore._dispatch import float_dtype
from opserve.mindspore._shapes import run, run_many
from opserve.mindspore.ops.function import shape_func


def _item(given: Any) -> Any:
    """None, an ellipsis, a slice, an int, or a Tensor of int32, int64 or bool."""
    if given is None or given is Ellipsis or isinstance(given, slice):
        return given
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        return operator.index(given)
    if isinstance(given, bool | np.bool_ | list | tuple | range | np.ndarray):
        array = np.asarray(given)
        given = Tensor(array if array.size else array.astype(np.int64))
    if not isinstance(given, Tensor) or given.dtype.is_floating:
        raise IndexError(
            f"an index is made of integers, bools, slices, ... and None, got {given!r}"
        )
    is_usual = given.dtype in (mstype.bool_, mstype.int32)
    return as_tensor(given, None if is_usual else mstype.int64)


def _axes_taken(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype.is_bool:
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


def _items(index: Any) -> list[Any]:
    # In MindSpore, a list that holds more than numbers stands for a tuple.
    if isinstance(index, list) and any(isinstance(item, Tensor | slice) for item in index):
        index = tuple(index)
    return [_item(given) for given in (index if isinstance(index, tuple) else (index,))]


class _Subscript:
    """An index, as the attributes of a StridedSlice and as arrays that index its result."""

    def __init__(self, shape: tuple[int, ...], items: list[Any]) -> None:
        self.slicing: dict[str, Any] = {"begin": [], "end": [], "strides": []}
        self.slicing.update(end_mask=0, new_axis_mask=0, shrink_axis_mask=0)
        self.is_whole = True  # Whether that slice changes nothing.
        self.arrays: dict[int, Tensor] = {}  # By the axis of the slice.
        self._sizes = list(shape)  # Of the axes that no item has taken yet.
        self._rank = 0  # Of the slice so far.

        unnamed = len(shape) - sum(map(_axes_taken, items))
        if unnamed < 0:
            raise IndexError(f"too many indices for a Tensor of shape {shape}")
        if sum(item is Ellipsis for item in items) > 1:
            raise IndexError("an index may have only one ellipsis")
        for item in items:
            for one in [slice(None)] * unnamed if item is Ellipsis else [item]:
                self._add(one)

        # The arrays' axes replace those that they index, unless a slice stands between them.
        places = [i for i, item in enumerate(items) if isinstance(item, int | Tensor)]
        is_adjacent = bool(self.arrays) and places[-1] - places[0] < len(places)
        self.place = min(self.arrays) if is_adjacent else 0

    def _append(self, begin: int, end: int, step: int = 1, mask: str = "") -> None:
        if mask:
            self.slicing[mask] |= 1 << len(self.slicing["begin"])
        for name, value in (("begin", begin), ("end", end), ("strides", step)):
            self.slicing[name].append(value)
        self._rank += mask != "shrink_axis_mask"

    def _add(self, item: Any) -> None:
        if item is None:
            self._append(0, 1, mask="new_axis_mask")
            self.is_whole = False
        elif isinstance(item, slice):
            whole = range(self._sizes.pop(0))
            part = whole[item] or range(0)
            self._append(part.start, part.stop, part.step, "end_mask" if part.stop < 0 else "")
            self.is_whole &= part == whole
        elif isinstance(item, int):
            size = self._sizes.pop(0)
            if not -size <= item < size:
                raise IndexError(f"index {item} is out of range for an axis of size {size}")
            self._append(item % size, item % size + 1, mask="shrink_axis_mask")
            self.is_whole = False
        elif item.dtype.is_bool:
            self._add_mask(item)
        else:
            self.arrays[self._rank] = item
            self._add(slice(None))

    def _add_mask(self, mask: Tensor) -> None:
        if mask.ndim == 0:  # It picks from a new axis of size 1.
            self.arrays[self._rank] = run("NonZero", mask.reshape(1)).ravel()
            return self._add(None)
        if mask.shape != (sizes := tuple(self._sizes[: mask.ndim])):
            raise IndexError(f"a mask of shape {mask.shape} cannot index axes of sizes {sizes}")
        for coordinates in run_many("Unstack", run("NonZero", mask), axis=1):
            self._add(coordinates)

    def slice_of(self, x: Tensor) -> Tensor:
        return x.copy() if self.is_whole else run("StridedSlice", x, **self.slicing)

    def tuples(self) -> Tensor:
        """The arrays, broadcast and stacked on a last axis."""
        shapes = [array.shape for array in self.arrays.values()]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise IndexError(f"indices of the shapes {shapes} do not broadcast") from None
        arrays = [as_tensor(array, mstype.int64) for array in self.arrays.values()]
        return run("Stack", [shape_func.broadcast_to(array, shape) for array in arrays], axis=-1)

    def read(self, x: Tensor) -> Tensor:
        x, axes = self.slice_of(x), list(self.arrays)
        if not axes:
            return x
        if axes == [self.place]:
            return run("Gather", x, self.arrays[self.place], axis=self.place)
        tuples = self.tuples()
        picked = run("GatherNd", shape_func.movedim(x, axes, range(len(axes))), tuples)
        first = range(tuples.ndim - 1)
        return shape_func.movedim(picked, first, [self.place + axis for axis in first])

    def write(self, x: Tensor, value: Tensor) -> Tensor:
        if not self.arrays:
            return run("TensorCopySlices", x, value, **self.slicing)
        axes, tuples = list(self.arrays), self.tuples()
        rows = shape_func.movedim(self.slice_of(x), axes, range(len(axes)))
        rest, first = rows.shape[len(axes) :], range(tuples.ndim - 1)
        shape = (*rest[: self.place], *tuples.shape[:-1], *rest[self.place :])
        while value.ndim > len(shape) and value.shape[0] == 1:
            value = value[0]
        value = shape_func.broadcast_to(value, shape)
        updates = shape_func.movedim(value, [self.place + axis for axis in first], first)
        rows = run("TensorScatterUpdate", rows, tuples, updates)
        part = shape_func.movedim(rows, range(len(axes)), axes)
        return part if self.is_whole else run("TensorCopySlices", x, part, **self.slicing)


def __getitem__(self: Tensor, index: Any) -> Tensor:
    return _Subscript(self.shape, _items(index)).read(self)


def _new_value(value: Any, dtype: mstype.Type) -> Tensor:
    if isinstance(value, list | tuple) and any(isinstance(part, Tensor) for part in value):
        return run("Stack", [_new_value(part, dtype) for part in value])
    return as_tensor(value, dtype)


def __setitem__(self: Tensor, index: Any, value: Any) -> None:
    # Cell.to_float would round the other elements too.
    token = float_dtype.set(None)
    try:
        _assign(self, index, value)
    finally:
        float_dtype.reset(token)


def _assign(self: Tensor, index: Any, value: Any) -> None:
    items, new = _items(index), _new_value(value, self.dtype)
    mask = items[0] if len(items) == 1 else None
    is_mask = isinstance(mask, Tensor) and mask.dtype.is_bool
    if mask is not None and is_mask and new.size == 1 and mask.shape == self.shape[: mask.ndim]:
        # No shape then depends on the mask, so a trace goes on.
        mask = mask.reshape(mask.shape + (1,) * (self.ndim - mask.ndim))
        self.assign_value(run("MaskedFill", self, mask, new))
    else:
        self.assign_value(_Subscript(self.shape, items).write(self, new))
