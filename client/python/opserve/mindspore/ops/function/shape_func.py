"""Functions that change a tensor's shape, or the order of its elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, function_of, method
from opserve.mindspore._shapes import (
    along,
    axis_in,
    check_int,
    check_ints,
    check_tensor,
    check_tensors,
    run,
    run_many,
    with_size,
)

reshape = function_of("Reshape", "input", "shape")
transpose = function_of("Transpose", "input", "input_perm")
permute = function_of("Transpose", "input", "axis")
expand_dims = method(function_of("ExpandDims", "input_x", "axis"))
unsqueeze = method(function_of("ExpandDims", "input", "dim"))
squeeze = method(function_of("Squeeze", "input", axis=None))
tile = function_of("Tile", "input", "multiples")


def identity(input_x: Tensor) -> Tensor:
    return run_many("Identity", check_tensor(input_x))[0]


deepcopy = identity


@method
def broadcast_to(input: Tensor, shape: Any) -> Tensor:
    return run("BroadcastTo", check_tensor(input), shape=shape)


@method
def expand(input_x: Tensor, size: Any) -> Tensor:
    return broadcast_to(input_x, size)


@method
def ravel(input: Tensor) -> Tensor:
    return run("Reshape", input, shape=(check_tensor(input).size,))


def flatten(input: Tensor, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    if order not in ("C", "F"):
        error = ValueError if isinstance(order, str) else TypeError
        raise error(f'order must be "C" or "F", got {order!r}')
    given = check_int(start_dim, "start_dim"), check_int(end_dim, "end_dim")
    if check_tensor(input).ndim < 2 and given == (1, -1):
        return ravel(input)
    rank = max(input.ndim, 1)
    first, last = axis_in(rank, start_dim, "start_dim"), axis_in(rank, end_dim, "end_dim")
    if first > last:
        raise ValueError(f"start_dim {start_dim} must not come after end_dim {end_dim}")
    if order == "F":
        input = run("Transpose", input, perm=range(input.ndim)[::-1])
    shape = input.shape
    merged = math.prod(shape[first : last + 1])
    return run("Reshape", input, shape=(*shape[:first], merged, *shape[last + 1 :]))


@method
def movedim(x: Tensor, source: Any, destination: Any) -> Tensor:
    rank = check_tensor(x).ndim
    sources = [axis_in(rank, axis, "source") for axis in check_ints(source, "source")]
    places = [axis_in(rank, axis, "destination") for axis in check_ints(destination, "destination")]
    if not len(set(sources)) == len(sources) == len(places) == len(set(places)):
        raise ValueError(f"{source} and {destination} must name equally many axes, each once")
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return x if sources == places else run("Transpose", x, perm=order)


moveaxis = movedim


@method
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    order = list(range(check_tensor(input).ndim))
    first, second = axis_in(input.ndim, axis0, "axis0"), axis_in(input.ndim, axis1, "axis1")
    order[first], order[second] = second, first
    return run("Transpose", input, perm=order)


@method
def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return swapaxes(input, dim0, dim1)


@method
def t(input: Tensor) -> Tensor:
    if check_tensor(input).ndim > 2:
        raise ValueError(f"input must have rank 2 or less, got shape {input.shape}")
    return swapaxes(input, 0, 1) if input.ndim == 2 else input


@method
def adjoint(x: Tensor) -> Tensor:
    return swapaxes(x.conj() if check_tensor(x).dtype.is_complex else x, -2, -1)


def _at_least(inputs: Any, rank: int) -> Any:
    if not isinstance(inputs, Tensor):
        return tuple(_at_least(x, rank) for x in check_tensors(inputs, "inputs"))
    shape = (1,) * (min(rank, 2) - inputs.ndim) + inputs.shape
    return run("Reshape", inputs, shape=shape + (1,) * (rank - len(shape)))


def atleast_1d(inputs: Any) -> Any:
    return _at_least(inputs, 1)


def atleast_2d(inputs: Any) -> Any:
    return _at_least(inputs, 2)


def atleast_3d(inputs: Any) -> Any:
    return _at_least(inputs, 3)


@method
def reverse(x: Tensor, axis: Any) -> Tensor:
    return run("ReverseV2", check_tensor(x), axis=axis)


@method
def flip(input: Tensor, dims: Any) -> Tensor:
    return reverse(input, dims)


@method
def flipud(input: Tensor) -> Tensor:
    return reverse(input, (0,))


@method
def fliplr(input: Tensor) -> Tensor:
    return reverse(input, (1,))


@method
def rot90(input: Tensor, k: int, dims: Any) -> Tensor:
    plane = [axis_in(check_tensor(input).ndim, axis, "dims") for axis in check_ints(dims, "dims")]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"dims must be two different axes, got {dims}")
    turns = check_int(k, "k") % 4
    flipped = reverse(input, ([], plane[1:], plane, plane[:1])[turns])
    return swapaxes(flipped, plane[0], plane[1]) if turns % 2 else flipped


@method
def reverse_sequence(
    x: Tensor, seq_lengths: Tensor, seq_dim: int = 0, batch_dim: int = 0
) -> Tensor:
    return run("ReverseSequence", x, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim)


@method
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    if dims is None:
        return run("Reshape", roll(ravel(input), shifts, 0), shape=input.shape)
    return run("Roll", check_tensor(input), shift=shifts, axis=dims)


def repeat_elements(x: Tensor, rep: int, axis: int = 0) -> Tensor:
    return repeat_interleave(x, check_int(rep, "rep", 1), check_int(axis, "axis"))


def repeat_interleave(input: Tensor, repeats: Any, axis: int | None = None) -> Tensor:
    if axis is None:
        input, axis = ravel(input), 0
    axis = axis_in(check_tensor(input).ndim, axis)
    counts, size = check_ints(repeats, "repeats", 0), input.shape[axis]
    if len(counts) == 1:
        apart = with_size(input.shape, axis, size, counts[0])
        copies = broadcast_to(expand_dims(input, axis + 1), apart)
        return run("Reshape", copies, shape=with_size(input.shape, axis, size * counts[0]))
    if len(counts) != size:
        raise ValueError(f"repeats must hold 1 or {size} counts, got {len(counts)}")
    return input[along(axis, np.repeat(np.arange(size), counts))]


def meshgrid(*inputs: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    return run_many("Meshgrid", check_tensors(inputs, "inputs"), indexing=indexing)
