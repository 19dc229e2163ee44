"""Primitives for shapes and indices whose calls are not those of their ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Primitive, Tensor, alias, mstype
from opserve.mindspore._shapes import check_ints, check_tensors, run, run_many
from opserve.mindspore.ops.function import creation_func, index_func, shape_func

GatherV2 = SparseGatherV2 = alias("Gather")
InplaceIndexAdd = alias("IndexAdd")
Pack = alias("Stack")
RangeV2 = alias("Range")
ScatterNonAliasingAdd = alias("ScatterNdAdd")
StridedSliceV2 = alias("StridedSlice")
Unpack = alias("Unstack")


class Identity(Primitive):
    def __call__(self, x: Tensor) -> Tensor:
        return shape_func.identity(x)


class IdentityN(Primitive):
    def __call__(self, x: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return run_many("Identity", check_tensors(x, "x"))


class Fill(Primitive):
    def __call__(self, type: Any, shape: Any, value: Any) -> Tensor:
        return creation_func.fill(type, shape, value)


class Fills(Primitive):
    def __call__(self, x: Tensor, value: Any) -> Tensor:
        return creation_func.fills(x, value)


class DynamicBroadcastTo(Primitive):
    def __call__(self, x: Tensor, shape: Any) -> Tensor:
        return shape_func.broadcast_to(x, shape)


Expand = DynamicBroadcastTo


class Unsqueeze(Primitive):
    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return run("ExpandDims", x, axis=self.axis)


class ScatterAddWithAxis(Primitive):
    def __init__(self, axis: int = 0) -> None:
        self.axis = axis

    def __call__(self, input_x: Tensor, indices: Tensor, updates: Tensor) -> Any:
        return index_func.tensor_scatter_elements(input_x, indices, updates, self.axis, "add")


class DynamicStitch(Primitive):
    def __call__(self, indices: Sequence[Tensor], data: Sequence[Tensor]) -> Tensor:
        if len(check_tensors(indices, "indices")) != len(check_tensors(data, "data")):
            raise ValueError(f"{len(indices)} tensors of indices need as many of data")
        return run("DynamicStitch", [*indices, *data])


class InvertPermutation(Primitive):
    def __call__(self, input_x: Sequence[int]) -> tuple[int, ...]:
        order = check_ints(input_x, "input_x")
        if sorted(order) != list(range(len(order))):
            raise ValueError(f"input_x must hold each of 0 to {len(order) - 1} once, got {order}")
        return tuple(sorted(range(len(order)), key=order.__getitem__))


class RaggedRange(Primitive):
    def __init__(self, Tsplits: mstype.Type) -> None:
        if Tsplits not in (mstype.int32, mstype.int64):
            raise TypeError(f"Tsplits must be int32 or int64, got {Tsplits}")
        self.Tsplits = Tsplits

    def __call__(self, starts: Tensor, limits: Tensor, deltas: Tensor) -> tuple[Tensor, ...]:
        inputs = check_tensors((starts, limits, deltas), "starts, limits and deltas")
        return run_many("RaggedRange", *inputs, Tsplits=self.Tsplits)
