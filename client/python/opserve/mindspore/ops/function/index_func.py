"""Functions that read and write at indices."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, as_tensor, function_of, method
from opserve.mindspore._shapes import along, axis_in, check_int, check_tensor, run

gather = method(function_of("Gather", "input_params", "input_indices", "axis", batch_dims=0))
gather_d = function_of("GatherD", "x", "dim", "index")
gather_elements = method(function_of("GatherD", "input", "dim", "index"))
gather_nd = method(function_of("GatherNd", "input_x", "indices"))
masked_select = method(function_of("MaskedSelect", "input", "mask"))

_SCATTER = ("input_x", "indices", "updates")

scatter_update = function_of("ScatterUpdate", *_SCATTER)
scatter_add = function_of("ScatterAdd", *_SCATTER)
scatter_sub = function_of("ScatterSub", *_SCATTER)
scatter_mul = function_of("ScatterMul", *_SCATTER)
scatter_div = function_of("ScatterDiv", *_SCATTER)
scatter_max = function_of("ScatterMax", *_SCATTER)
scatter_min = function_of("ScatterMin", *_SCATTER)

tensor_scatter_update = function_of("TensorScatterUpdate", *_SCATTER)
tensor_scatter_add = function_of("TensorScatterAdd", *_SCATTER)
tensor_scatter_sub = function_of("TensorScatterSub", *_SCATTER)
tensor_scatter_mul = function_of("TensorScatterMul", *_SCATTER)
tensor_scatter_div = function_of("TensorScatterDiv", *_SCATTER)
tensor_scatter_max = function_of("TensorScatterMax", *_SCATTER)
tensor_scatter_min = function_of("TensorScatterMin", *_SCATTER)
tensor_scatter_elements = function_of("TensorScatterElements", *_SCATTER, axis=0, reduction="none")
scatter_nd = function_of("ScatterNd", "indices", "updates", "shape")

_SEGMENTS = ("segment_ids", "num_segments")

unsorted_segment_sum = function_of("UnsortedSegmentSum", "input_x", *_SEGMENTS)
unsorted_segment_prod = method(function_of("UnsortedSegmentProd", "x", *_SEGMENTS))
unsorted_segment_max = method(function_of("UnsortedSegmentMax", "x", *_SEGMENTS))
unsorted_segment_min = method(function_of("UnsortedSegmentMin", "x", *_SEGMENTS))


def _scatter_nd(name: str) -> Any:
    def function(
        input_x: Tensor, indices: Tensor, updates: Tensor, use_locking: bool = False
    ) -> Tensor:
        """Updates apply in turn, with or without `use_locking`."""
        return run(name, input_x, indices, updates)

    return function


scatter_nd_update = _scatter_nd("ScatterNdUpdate")
scatter_nd_add = _scatter_nd("ScatterNdAdd")
scatter_nd_sub = _scatter_nd("ScatterNdSub")
scatter_nd_mul = _scatter_nd("ScatterNdMul")
scatter_nd_div = _scatter_nd("ScatterNdDiv")
scatter_nd_max = _scatter_nd("ScatterNdMax")
scatter_nd_min = _scatter_nd("ScatterNdMin")


@method
def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    if check_tensor(index, "index").ndim != 1:
        raise ValueError(f"index must be a vector, got shape {index.shape}")
    return run("Gather", check_tensor(input), index, axis=axis)


@method
def masked_fill(input_x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return run("MaskedFill", input_x, mask, as_tensor(value, check_tensor(input_x).dtype))


@method
def index_fill(x: Tensor, axis: Any, index: Tensor, value: Any) -> Tensor:
    dim = axis if isinstance(axis, Tensor) else Tensor(axis_in(check_tensor(x).ndim, axis))
    return run("IndexFill", x, dim, index, as_tensor(value, x.dtype))


def index_add(
    x: Tensor,
    indices: Tensor,
    y: Tensor,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> Tensor:
    checks = {"use_lock": use_lock, "check_index_bound": check_index_bound}
    return run("IndexAdd", x, indices, y, axis=axis, **checks)


def inplace_index_add(var: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    return index_add(var, indices, updates, axis)


@method
def inplace_update(x: Tensor, v: Tensor, indices: Any) -> Tensor:
    return run("InplaceUpdateV2", x, as_tensor(indices), v)


def inplace_add(x: Tensor, v: Tensor, indices: Any) -> Tensor:
    return run("InplaceAdd", x, v, indices=indices)


def inplace_sub(x: Tensor, v: Tensor, indices: Any) -> Tensor:
    return run("InplaceSub", x, v, indices=indices)


@method
def scatter(input: Tensor, axis: int, index: Tensor, src: Tensor) -> Tensor:
    return run("TensorScatterElements", input, index, src, axis=axis)


def _with_part(input: Tensor, src: Tensor, axis: int, item: Any) -> Tensor:
    index = along(axis_in(check_tensor(input).ndim, axis), item)
    shape = np.broadcast_to(False, input.shape)[index].shape
    if check_tensor(src, "src").shape != shape:
        raise ValueError(f"src must have the shape of the slice, {shape}, got {src.shape}")
    result = input.copy()
    result[index] = src
    return result


@method
def slice_scatter(
    input: Tensor,
    src: Tensor,
    axis: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    return _with_part(input, src, axis, slice(start, end, step))


@method
def select_scatter(input: Tensor, src: Tensor, axis: int, index: int) -> Tensor:
    return _with_part(input, src, axis, check_int(index, "index"))


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if check_tensor(input).ndim != 1:
        raise ValueError(f"input must be a vector, got shape {input.shape}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = list(choose(range(input.size), check_int(r, "r", 0)))
    return input[np.array(rows, np.int64).reshape((len(rows), r) if r else (0,))]
