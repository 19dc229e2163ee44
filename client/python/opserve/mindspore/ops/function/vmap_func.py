"""vmap, over structures, Parameters and lists of Cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import opserve
from opserve._structure import leaves, map_leaves
from opserve.mindspore._compiled import transforming
from opserve.mindspore._core import Tensor, as_tensor, op
from opserve.mindspore._gradients import standing_for
from opserve.mindspore.common.api import jit_in_graph_mode
from opserve.mindspore.nn.layer.container import CellList


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """An axis or None applies to all within its part of the arguments, or of the results.

    A CellList of Cells that are alike gives each slice the Parameters of its own Cell.
    """

    def mapped(*args: Any) -> Any:
        if not isinstance(fn, CellList):
            return _map(fn, args, in_axes, out_axes)
        columns = list(zip(*(cell.get_parameters() for cell in fn), strict=True))
        stacks = [op("Stack", list(column)) for column in columns]
        before = [x._source for x in stacks]

        def with_slices(slices: Sequence[Tensor], inputs: Sequence[Any]) -> Any:
            own = [column[0] for column in columns]
            values, earlier = [x._value() for x in slices], [x._source for x in own]
            with standing_for(own, values):
                result = map_leaves(_snapshot, fn[0](*inputs))
                for parameter, one, value in zip(own, slices, values, strict=True):
                    if parameter._source is not value:
                        one.assign_value(parameter)
            for parameter, source in zip(own, earlier, strict=True):
                parameter._set(source)
            return result

        result = _map(with_slices, (stacks, args), (0, in_axes), out_axes, len(fn))
        for column, stack, source in zip(columns, stacks, before, strict=True):
            for parameter, row in zip(
                column, stack if stack._source is not source else (), strict=False
            ):
                parameter.assign_value(row)
        return result

    return jit_in_graph_mode(mapped)


def _snapshot(value: Any) -> Any:
    return Tensor(value) if isinstance(value, Tensor) else value


def _map(
    fn: Callable[..., Any], args: Any, in_axes: Any, out_axes: Any, size: int | None = None
) -> Any:
    given = leaves(args)
    axes = _spread("in_axes", in_axes, args)
    positions = [i for i, axis in enumerate(axes) if axis is not None]
    for i in positions:
        if not isinstance(given[i], Tensor):
            raise ValueError(f"vmap: only a Tensor can be mapped, got {given[i]!r}")
    if not positions and size is None:
        raise ValueError("vmap: in_axes must map at least one argument")
    results: list[Any] = []
    result_axes: list[int | None] = []
    assigned: list[int] = []

    def on_slices(*slices: opserve.Tensor) -> list[opserve.Tensor]:
        """Gives the results that have an axis, and then the arguments that were assigned to."""
        inputs, values = list(given), [x._value for x in slices]
        for i, value in zip(positions, values, strict=True):
            inputs[i] = given[i]._handle()
            inputs[i]._set(value)
        with transforming():
            result = fn(*_filled(args, inputs))
        results.append(result)
        result_axes.extend(_spread("out_axes", out_axes, result))
        assigned.extend(
            i for i, value in zip(positions, values, strict=True) if inputs[i]._source is not value
        )
        outputs = [y for y, at in zip(leaves(result), result_axes, strict=True) if _moves(y, at)]
        outputs += [inputs[i] for i in assigned]
        return [opserve.Tensor(as_tensor(y)._value()) for y in outputs]

    stacks = [opserve.Tensor(given[i]._value()) for i in positions]
    found = opserve.vmap(on_slices, [axes[i] for i in positions], 0, size)(*stacks)
    rest = (Tensor._of(y._value) for y in found)
    outputs = [
        _from_first(next(rest), at) if _moves(y, at) else y
        for y, at in zip(leaves(results[0]), result_axes, strict=True)
    ]
    for i in assigned:
        given[i].assign_value(_from_first(next(rest), axes[i]))
    return _filled(results.pop(), outputs)


def _moves(result: Any, axis: int | None) -> bool:
    return axis is not None and result is not None


def _filled(structure: Any, items: Sequence[Any]) -> Any:
    rest = iter(items)
    return map_leaves(lambda _: next(rest), structure)


def _spread(name: str, axes: Any, structure: Any) -> list[int | None]:
    """One for each leaf of `structure`."""
    if isinstance(axes, int | None):
        return [axes] * len(leaves(structure))
    if not isinstance(axes, tuple | list):
        raise TypeError(f"vmap: {name} must hold ints and None, got {axes!r}")
    parts = structure if isinstance(structure, tuple | list) else (structure,)
    if len(axes) != len(parts):
        raise RuntimeError(f"vmap: {name} needs {len(parts)} entries, got {axes}")
    return [at for one, part in zip(axes, parts, strict=True) for at in _spread(name, one, part)]


def _from_first(stack: Tensor, axis: Any) -> Tensor:
    if not -stack.ndim <= axis < stack.ndim:
        raise ValueError(f"vmap: out_axes has {axis}, but the result has rank {stack.ndim}")
    order = list(range(1, stack.ndim))
    order.insert(axis % stack.ndim, 0)
    return stack if order[0] == 0 else as_tensor(op("Transpose", stack, perm=order))
