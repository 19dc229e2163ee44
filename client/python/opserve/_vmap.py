"""vmap. The server maps one axis, so the slices of nested maps are flattened into one."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opserve import messages
from opserve._call import Value
from opserve._options import options
from opserve._session import Resident
from opserve._structure import leaves, map_leaves
from opserve._tensor import Tensor
from opserve._values import Array, Init
from opserve.errors import InvalidArgumentError, invalid

if TYPE_CHECKING:
    from opserve._client import Client

_ages = itertools.count()


@dataclasses.dataclass(eq=False)
class Level:
    """One call of a mapped function. Inner ones are younger."""

    size: int
    age: int = dataclasses.field(default_factory=_ages.__next__)
    is_running: bool = True


def vmap(
    function: Callable[..., Any],
    in_axes: int | Sequence[int | None] | None = 0,
    out_axes: int | Sequence[int] = 0,
    axis_size: int | None = None,
) -> Callable[..., Any]:
    """Maps a function, an op or a network over an axis, and stacks the results.

    `in_axes` has an axis for each positional argument, or None to pass it as it is. `out_axes` has
    one for each result. A single axis applies to all. The function runs once, on tensors that stand
    for one slice, and may itself call vmap.
    """

    @functools.wraps(function, updated=())
    def mapped(*arguments: Any, **keywords: Any) -> Any:
        client = _client_of(function, [*arguments, *keywords.values()])
        axes = _one_each("in_axes", in_axes, len(arguments), "arguments")
        inputs = {
            position: _axis_first(_untraced(client, arguments[position]), axis)
            for position, axis in enumerate(axes)
            if axis is not None
        }
        level = Level(_slice_count(list(inputs.values()), axis_size))
        slices = {position: _enter(tensor, level) for position, tensor in inputs.items()}
        try:
            results = function(*(slices.get(i, x) for i, x in enumerate(arguments)), **keywords)
            places = iter(_one_each("out_axes", out_axes, len(leaves(results)), "results"))
            return map_leaves(lambda y: _leave(_untraced(client, y), level, next(places)), results)
        finally:
            level.is_running = False

    return mapped


class Batch:
    """The inputs of an op or a network, laid out so that one mapped run covers all their slices."""

    def __init__(self, client: Client, operands: Sequence[Tensor | Array | Init]) -> None:
        tensors = [x for x in operands if isinstance(x, Tensor)]
        if any(tensor.client is not client for tensor in tensors):
            raise invalid("a tensor belongs to another client; copy it with client.tensor")
        self._client = client
        self._levels = _union(*(tensor._levels for tensor in tensors))
        self._mapped: dict[int, Resident] = {
            position: _spread(x, self._levels)
            for position, x in enumerate(operands)
            if isinstance(x, Tensor) and x._levels
        }
        self.values: list[Value] = [
            self._mapped.get(position, x._resident) if isinstance(x, Tensor) else x
            for position, x in enumerate(operands)
        ]

    def axes(self, output_count: int) -> messages.Vmap | None:
        if not self._levels:
            return None
        axes = messages.Vmap(out_axes=[0] * output_count)
        axes.in_axes.extend([0 if i in self._mapped else None for i in range(len(self.values))])
        return axes

    def blank_slices(self) -> list[Value]:
        """Inputs of the types that one slice has."""
        blanks = {i: Init("zero", x.shape[1:], x.dtype) for i, x in self._mapped.items()}
        return [blanks.get(position, value) for position, value in enumerate(self.values)]

    def tensors(self, outputs: Sequence[Resident], stats: messages.RunStats) -> list[Tensor]:
        return [Tensor(self._client, output, self._levels, stats) for output in outputs]


def _invalid(message: str) -> InvalidArgumentError:
    return invalid(f"vmap: {message}", "INVALID_VMAP")


def _client_of(function: object, arguments: Sequence[Any]) -> Client:
    while function is not None:
        for holder in (*(x for x in arguments if isinstance(x, Tensor)), function):
            client: Client | None = getattr(holder, "client", None)
            if client is not None:
                return client
        function = getattr(function, "__wrapped__", None)
    raise _invalid("no argument is a Tensor, so it has no client; use client.tensor on one")


def _untraced(client: Client, value: Any) -> Tensor:
    tensor = client.tensor(value)
    if tensor._traced is not None:
        raise _invalid("the server maps whole networks, so trace first and then map the network")
    return tensor


def _one_each(name: str, axes: Any, count: int, things: str) -> Sequence[Any]:
    if not isinstance(axes, Sequence):
        return [axes] * count
    if len(axes) != count:
        raise _invalid(f"{name} needs one entry for each of the {count} {things}, got {len(axes)}")
    return axes


def _resolve(name: str, axis: Any, rank: int) -> int:
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise _invalid(f"{name} has {axis!r}, which is no axis of a tensor of rank {rank}")
    return int(axis) % rank


def _slice_count(inputs: Sequence[Tensor], axis_size: int | None) -> int:
    sizes = {len(tensor) for tensor in inputs} | ({axis_size} if axis_size is not None else set())
    if not sizes:
        raise _invalid("in_axes must map at least one argument, unless axis_size is given")
    if len(sizes) > 1 or min(sizes) < 0:
        raise _invalid(f"the mapped axes must have one size of 0 or more, got {sorted(sizes)}")
    return sizes.pop()


def _union(*groups: Sequence[Level]) -> tuple[Level, ...]:
    levels = {level for group in groups for level in group}
    if not all(level.is_running for level in levels):
        raise _invalid("a tensor that stands for slices was used after its function returned")
    return tuple(sorted(levels, key=lambda level: level.age))


def _move(tensor: Tensor, op: str, *inputs: Any, **attrs: Any) -> Tensor:
    """Moving data must not round it, whatever the caller's precision."""
    with options(precision="strict"):
        return tensor.client.ops[op](tensor, *inputs, **attrs)


def _move_axis(tensor: Tensor, source: int, destination: int) -> Tensor:
    if source == destination:
        return tensor
    order = [axis for axis in range(tensor.ndim) if axis != source]
    order.insert(destination, source)
    return _move(tensor, "Transpose", perm=order)


def _axis_first(tensor: Tensor, axis: int) -> Tensor:
    return _move_axis(tensor, _resolve("in_axes", axis, tensor.ndim), 0)


def _reshaped(client: Client, resident: Resident, shape: Sequence[int]) -> Resident:
    if resident.shape == tuple(shape):
        return resident
    return _move(Tensor(client, resident), "onnx.Reshape", shape, allowzero=True)._resident


def _count(levels: Sequence[Level]) -> int:
    return math.prod(level.size for level in levels)


def _spread(tensor: Tensor, levels: tuple[Level, ...]) -> Resident:
    """Repeats the tensor's slices for those `levels` that it does not vary with."""
    if tensor._levels == levels:
        return tensor._resident
    client, shape = tensor.client, tensor._shape
    own = [level.size if level in tensor._levels else 1 for level in levels]
    apart = Tensor(client, _reshaped(client, tensor._resident, [math.prod(own), *shape]))
    rows = np.arange(math.prod(own)).reshape(own)
    rows = np.broadcast_to(rows, [level.size for level in levels])
    return _move(apart, "Gather", rows.reshape(-1))._resident


def _enter(tensor: Tensor, level: Level) -> Tensor:
    """Turns the first axis into the slices of `level`."""
    levels = _union(tensor._levels, [level])
    flat = _reshaped(tensor.client, tensor._resident, [_count(levels), *tensor.shape[1:]])
    return Tensor(tensor.client, flat, levels)


def _leave(tensor: Tensor, level: Level, axis: int) -> Tensor:
    """Turns the slices of `level`, the innermost, into an axis."""
    levels = _union(tensor._levels, [level])
    outer = levels[:-1]
    shape = [*([_count(outer)] if outer else []), level.size, *tensor.shape]
    resident = _reshaped(tensor.client, _spread(tensor, levels), shape)
    stacked = Tensor(tensor.client, resident, outer, tensor.stats)
    return _move_axis(stacked, 0, _resolve("out_axes", axis, stacked.ndim))
