"""The interpreter of vmap. It wraps each op in the server's Vmap."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opserve._interpreter import (
    Operand,
    Operation,
    Results,
    Transform,
    Value,
    Wrapper,
    apply,
    as_value,
)
from opserve._network import NetworkCall
from opserve._ops import OpCall, call, shape_of
from opserve._options import options
from opserve._session import Resident
from opserve._structure import leaves, map_leaves
from opserve._tensor import Tensor, as_tensor, client_of
from opserve.errors import InvalidArgumentError, invalid


class Map(Transform):
    """One call of a mapped function."""

    def __init__(self, size: int, stacks: Sequence[Value]) -> None:
        super().__init__()
        self.size = size
        # In a trace, the number of slices may differ from run to run.
        is_static = not stacks or any(x.is_static for x in stacks)
        self._dynamic_stack = None if is_static else stacks[0]

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        if not self.is_running:
            raise _invalid("a tensor that stands for slices was used after its function returned")
        inner = [self.unwrap(x) for x in operands]
        mapped = [i for i, x in enumerate(operands) if inner[i] is not x]
        if isinstance(operation, OpCall):
            stacks, stats = apply(operation.vmap(mapped), inner)
        else:
            assert isinstance(operation, NetworkCall)
            stacks, stats = self._call_network(operation, inner, frozenset(mapped))
        return Results([Slices(self, y) for y in stacks], stats)

    def stack_of(self, value: Value) -> Value:
        """Its slices along the first axis. One that does not vary with this map is repeated."""
        if value.interpreter is self:
            return self.unwrap(value)
        ones = [1] * len(value.shape)
        if self._dynamic_stack is None:
            return _move(value, "onnx.Expand", [self.size, *ones])
        size = call(value.client, "onnx.Slice", shape_of(self._dynamic_stack), [0], [1])
        shape = call(value.client, "onnx.Concat", size, ones, axis=0)
        return _move(value, "onnx.Expand", shape)

    def _call_network(
        self, network: NetworkCall, inputs: Sequence[Operand], mapped: frozenset[int]
    ) -> Results:
        """The server maps one axis of a network, so this map and those inside it become one."""
        if not network.mapped:
            return apply(dataclasses.replace(network, mapped=mapped), inputs)
        first = min(network.mapped)
        sizes = [self.size, inputs[first].shape[first in mapped]]
        flat = list(inputs)
        for i in mapped | network.mapped:
            x = as_value(network.client, inputs[i])
            own = [sizes[0] if i in mapped else 1, sizes[1] if i in network.mapped else 1]
            rest = x.shape[(i in mapped) + (i in network.mapped) :]
            if own != sizes:
                x = _move(_reshaped(x, [*own, *rest]), "onnx.Expand", [*sizes, *rest])
            flat[i] = _reshaped(x, [sizes[0] * sizes[1], *rest])
        outputs, stats = apply(dataclasses.replace(network, mapped=mapped | network.mapped), flat)
        return Results([_reshaped(y, [*sizes, *y.shape[1:]]) for y in outputs], stats)


class Slices(Wrapper):
    """Stands for one slice along the first axis of a stack."""

    interpreter: Map

    def __init__(self, mapping: Map, stack: Value) -> None:
        super().__init__(mapping, stack, stack.shape[1:])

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
        client = client_of(function, [*arguments, *keywords.values()])
        if client is None:
            raise _invalid("no argument is a Tensor, so it has no client; use client.tensor on one")
        axes = _one_each("in_axes", in_axes, len(arguments), "arguments")
        inputs = {
            position: _axis_first(as_tensor(client, arguments[position])._value, axis)
            for position, axis in enumerate(axes)
            if axis is not None
        }
        stacks = list(inputs.values())
        with Map(_slice_count(stacks, axis_size), stacks) as this:
            slices = {position: Tensor(Slices(this, x)) for position, x in inputs.items()}
            results = function(*(slices.get(i, x) for i, x in enumerate(arguments)), **keywords)
            places = iter(_one_each("out_axes", out_axes, len(leaves(results)), "results"))

            def stacked(result: Any) -> Tensor:
                y = as_tensor(client, result)
                stack = this.stack_of(y._value)
                axis = _resolve("out_axes", next(places), len(stack.shape))
                return Tensor(_move_axis(stack, 0, axis), y._stats)

            return map_leaves(stacked, results)

    return mapped


def _invalid(message: str) -> InvalidArgumentError:
    return invalid(f"vmap: {message}", "INVALID_VMAP")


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


def _move(value: Value, op: str, *inputs: Any, **attrs: Any) -> Value:
    """Moving data must not round it, whatever the caller's precision."""
    with options(precision="strict"):
        return call(value.client, op, value, *inputs, **attrs)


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
