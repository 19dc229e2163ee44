"""Functions that join tensors and cut them apart."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, function_of, method
from opserve.mindspore._shapes import (
    along,
    axis_in,
    check_int,
    check_ints,
    check_rank,
    check_tensor,
    check_tensors,
    run,
    run_many,
)
from opserve.mindspore.ops.function import shape_func

slice = function_of("Slice", "input_x", "begin", "size")
strided_slice = function_of(
    "StridedSlice",
    "input_x",
    "begin",
    "end",
    "strides",
    begin_mask=0,
    end_mask=0,
    ellipsis_mask=0,
    new_axis_mask=0,
    shrink_axis_mask=0,
)
unstack = function_of("Unstack", "input_x", axis=0)


def cat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return run("Concat", check_tensors(tensors), axis=axis)


concat = cat


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return run("Stack", check_tensors(tensors), axis=axis)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    parts = shape_func.atleast_1d(check_tensors(tensors))
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(inputs: Sequence[Tensor]) -> Tensor:
    return cat(shape_func.atleast_2d(check_tensors(inputs)))


def row_stack(tensors: Sequence[Tensor]) -> Tensor:
    return vstack(tensors)


def dstack(inputs: Sequence[Tensor]) -> Tensor:
    return cat(shape_func.atleast_3d(check_tensors(inputs)), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in check_tensors(tensors)], 1)


def block_diag(*inputs: Tensor) -> Tensor:
    blocks = shape_func.atleast_2d(inputs)
    ends = list(itertools.accumulate(block.shape[-1] for block in blocks))
    return cat(
        [
            run("Pad", block, paddings=((0, 0), (end - block.shape[-1], ends[-1] - end)))
            for block, end in zip(blocks, ends, strict=True)
        ]
    )


def cartesian_prod(*inputs: Tensor) -> Tensor:
    columns = [grid.ravel() for grid in shape_func.meshgrid(*inputs, indexing="ij")]
    return stack(columns, 1) if len(columns) > 1 else inputs[0]


@method
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return run_many("Unstack", check_tensor(input), axis=dim)


def _size_along(x: Tensor, axis: int) -> int:
    return check_tensor(x).shape[axis_in(x.ndim, axis)]


@method
def split(tensor: Tensor, split_size_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    if isinstance(split_size_or_sections, list | tuple):
        sizes = check_ints(split_size_or_sections, "each section", 0)
    else:
        whole, each = _size_along(tensor, axis), check_int(split_size_or_sections, "the size", 1)
        sizes = tuple(min(each, whole - start) for start in range(0, max(whole, 1), each))
    return run_many("SplitV", tensor, size_splits=sizes, split_dim=axis, num_split=len(sizes))


@method
def chunk(input: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    each = -(-_size_along(input, axis) // check_int(chunks, "chunks", 1))
    return split(input, max(each, 1), axis)


@method
def tensor_split(input: Tensor, indices_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    whole = _size_along(input, axis)
    if isinstance(indices_or_sections, list | tuple):
        cuts = itertools.pairwise((0, *check_ints(indices_or_sections, "each index"), whole))
        return tuple(input[along(axis % input.ndim, builtins.slice(*cut))] for cut in cuts)
    count = check_int(indices_or_sections, "the number of sections", 1)
    return split(input, [whole // count + (i < whole % count) for i in range(count)], axis)


@method
def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    return tensor_split(check_rank(input, 1), indices_or_sections, 0)


@method
def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    return tensor_split(check_rank(input, 2), indices_or_sections, 1)


@method
def dsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    return tensor_split(check_rank(input, 3), indices_or_sections, 2)


@method
def narrow(input: Tensor, axis: int, start: int, length: int) -> Tensor:
    begin, size = [0] * check_tensor(input).ndim, [-1] * input.ndim
    axis = axis_in(input.ndim, axis)
    begin[axis], size[axis] = start, check_int(length, "length", 0)
    return run("Slice", input, begin=begin, size=size)
