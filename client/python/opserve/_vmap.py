"""The interpreter of vmap.

The server maps one axis, so the slices of nested maps are flattened into one. They stay flat from
op to op, and the innermost map acts for those around it.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opserve._base_client import BaseClient
from opserve._interpreter import Interpreter, Operand, Operation, Results, Value, apply
from opserve._ops import apply_op, look_up
from opserve._options import options
from opserve._session import Resident
from opserve._structure import leaves, map_leaves
from opserve._tensor import Tensor, as_tensor
from opserve.errors import InvalidArgumentError, invalid


class Map(Interpreter):
    """One call of a mapped function."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.is_running = True

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        maps = _maps_of(*(_mappable(x) for x in operands if isinstance(x, Value)))
        stacks = {i: _spread(x, maps) for i, x in enumerate(operands) if isinstance(x, Slices)}
        outputs, stats = apply(
            dataclasses.replace(operation, mapped=frozenset(stacks)),
            [stacks.get(i, x) for i, x in enumerate(operands)],
        )
        return Results([Slices(maps, y) for y in outputs], stats)


class Slices(Value):
    """Stands for one slice of `stack`, whose first axis counts those of all `maps` together."""

    def __init__(self, maps: tuple[Map, ...], stack: Value) -> None:
        """`maps` are those that it varies with, from the outermost."""
        super().__init__(maps[-1], stack.client, stack.dtype, stack.shape[1:])
        self.maps = maps
        self.stack = stack

    def resident(self, action: str) -> Resident:
        raise invalid(f"a tensor that stands for a vmap's slices cannot {action}", "INVALID_VMAP")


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
            position: _axis_first(_mappable(as_tensor(client, arguments[position])._value), axis)
            for position, axis in enumerate(axes)
            if axis is not None
        }
        this = Map(_slice_count(list(inputs.values()), axis_size))
        slices = {position: Tensor(_enter(value, this)) for position, value in inputs.items()}
        try:
            results = function(*(slices.get(i, x) for i, x in enumerate(arguments)), **keywords)
            places = iter(_one_each("out_axes", out_axes, len(leaves(results)), "results"))

            def stacked(result: Any) -> Tensor:
                y = as_tensor(client, result)
                return Tensor(_leave(_mappable(y._value), this, next(places)), y.stats)

            return map_leaves(stacked, results)
        finally:
            this.is_running = False

    return mapped


def _invalid(message: str) -> InvalidArgumentError:
    return invalid(f"vmap: {message}", "INVALID_VMAP")


def _client_of(function: object, arguments: Sequence[Any]) -> BaseClient:
    while function is not None:
        for holder in (*(x for x in arguments if isinstance(x, Tensor)), function):
            client: BaseClient | None = getattr(holder, "client", None)
            if client is not None:
                return client
        function = getattr(function, "__wrapped__", None)
    raise _invalid("no argument is a Tensor, so it has no client; use client.tensor on one")


def _mappable(value: Value) -> Value:
    if not value.interpreter.accepts_mapped_operations:
        raise _invalid(
            "a traced value cannot be or meet a vmap's slices; the server maps whole networks, "
            "so trace first and then map the network"
        )
    return value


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


def _slice_count(inputs: Sequence[Value], axis_size: int | None) -> int:
    sizes = {x.shape[0] for x in inputs} | ({axis_size} if axis_size is not None else set())
    if not sizes:
        raise _invalid("in_axes must map at least one argument, unless axis_size is given")
    if len(sizes) > 1 or min(sizes) < 0:
        raise _invalid(f"the mapped axes must have one size of 0 or more, got {sorted(sizes)}")
    return sizes.pop()


def _maps_of(*values: Value) -> tuple[Map, ...]:
    """Those that any of the values varies with, from the outermost."""
    maps = {one for x in values if isinstance(x, Slices) for one in x.maps}
    if not all(one.is_running for one in maps):
        raise _invalid("a tensor that stands for slices was used after its function returned")
    return tuple(sorted(maps, key=lambda one: one.level))


def _stack_of(value: Value) -> Value:
    return value.stack if isinstance(value, Slices) else value


def _count(maps: Sequence[Map]) -> int:
    return math.prod(one.size for one in maps)


def _move(value: Value, op: str, *inputs: Any, **attrs: Any) -> Value:
    """Moving data must not round it, whatever the caller's precision."""
    info = look_up(value.client._catalogue, op)
    with options(precision="strict"):
        return apply_op(value.client, info, [value, *inputs], attrs).values[0]


def _move_axis(value: Value, source: int, destination: int) -> Value:
    if source == destination:
        return value
    order = [axis for axis in range(len(value.shape)) if axis != source]
    order.insert(destination, source)
    return _move(value, "Transpose", perm=order)


def _axis_first(value: Value, axis: int) -> Value:
    return _move_axis(value, _resolve("in_axes", axis, len(value.shape)), 0)


def _reshaped(value: Value, shape: Sequence[int]) -> Value:
    if value.shape == tuple(shape):
        return value
    return _move(value, "onnx.Reshape", shape, allowzero=True)


def _spread(value: Value, maps: tuple[Map, ...]) -> Value:
    """A stack of the slices of all `maps`, repeated for those that `value` does not vary with."""
    own = _maps_of(value)
    if own == maps:
        return _stack_of(value)
    rows = np.arange(_count(own)).reshape([one.size if one in own else 1 for one in maps])
    rows = np.broadcast_to(rows, [one.size for one in maps])
    stack = _reshaped(_stack_of(value), [_count(own), *value.shape])
    return _move(stack, "Gather", rows.reshape(-1))


def _enter(value: Value, innermost: Map) -> Slices:
    """Turns the first axis into the slices of a map."""
    maps = (*_maps_of(value), innermost)
    return Slices(maps, _reshaped(_stack_of(value), [_count(maps), *value.shape[1:]]))


def _leave(value: Value, innermost: Map, axis: int) -> Value:
    """Turns the slices of a map into an axis."""
    outer = tuple(one for one in _maps_of(value) if one is not innermost)
    stack, shape = _spread(value, (*outer, innermost)), [innermost.size, *value.shape]
    whole = Slices(outer, _reshaped(stack, [_count(outer), *shape])) if outer else stack
    return _move_axis(whole, 0, _resolve("out_axes", axis, len(shape)))
