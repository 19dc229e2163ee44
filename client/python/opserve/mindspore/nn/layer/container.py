"""Cells that hold other Cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opserve.mindspore._core import Tensor, op
from opserve.mindspore._runtime import runtime
from opserve.mindspore.nn.cell import Cell


class _Sequence(Cell):
    """Its children are named by their positions, unless they came with names."""

    def _fill(self, cells: Iterable[Cell] | Mapping[str, Cell]) -> None:
        named = cells if isinstance(cells, Mapping) else {str(i): x for i, x in enumerate(cells)}
        for name in list(self._cells):
            delattr(self, name)
        for name, cell in named.items():
            self._add(name, cell)

    def _add(self, name: str, cell: Cell) -> None:
        self.insert_child_to_cell(name, cell)
        if self._auto_prefix:
            cell.update_parameters_name(f"{name}.")

    def __len__(self) -> int:
        return len(self._cells)

    def __bool__(self) -> bool:
        return bool(self._cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells.values())

    def __getitem__(self, index: Any) -> Any:
        found = list(self)[index]
        if not isinstance(index, slice):
            return found
        part = type(self).__new__(type(self))
        for position, cell in enumerate(found):
            part.insert_child_to_cell(str(position), cell)  # Its Parameters keep their names.
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._add(list(self._cells)[index], cell)

    def __delitem__(self, index: Any) -> None:
        cells = list(self)
        del cells[index]
        self._fill(cells)

    def append(self, cell: Cell) -> None:
        self._add(str(len(self)), cell)
        runtime.epoch += 1


class SequentialCell(_Sequence):
    def __init__(self, *args: Any) -> None:
        super().__init__()
        self._fill(args[0] if len(args) == 1 and not isinstance(args[0], Cell) else args)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    def __init__(self, args: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self._fill(args)

    def extend(self, cells: Iterable[Cell]) -> CellList:
        for cell in cells:
            self.append(cell)
        return self

    __iadd__ = extend

    def insert(self, index: int, cell: Cell) -> None:
        cells = list(self)
        cells.insert(index, cell)
        self._fill(cells)


class TimeDistributed(Cell):
    """Applies a layer to each step: one by one, or with the steps merged into another axis."""

    def __init__(self, layer: Any, time_axis: int, reshape_with_axis: int | None = None) -> None:
        super().__init__()
        if not callable(layer):
            raise TypeError(f"layer must be a Cell or a primitive, got {type(layer).__name__}")
        self.layer, self.time_axis, self.reshape_with_axis = layer, time_axis, reshape_with_axis

    def construct(self, inputs: Tensor) -> Any:
        for axis in (self.time_axis, self.reshape_with_axis or 0):
            if not -inputs.ndim <= axis < inputs.ndim:
                raise ValueError(f"TimeDistributed: shape {inputs.shape} has no axis {axis}")
        time = self.time_axis % inputs.ndim
        if self.reshape_with_axis is None:
            steps = op("Unstack", inputs, axis=time)
            return op("Stack", [self.layer(step) for step in steps], axis=time)
        other = self.reshape_with_axis % inputs.ndim
        if other == time:
            raise ValueError("TimeDistributed: reshape_with_axis must not be time_axis")
        # The steps move beside the other axis, and stay there in the result.
        beside = other - 1 if time < other else other + 1
        inputs, first = inputs.moveaxis(time, beside), min(beside, other)
        pair = inputs.shape[first : first + 2]
        merged = inputs.shape[:first] + (pair[0] * pair[1],) + inputs.shape[first + 2 :]
        outputs = self.layer(inputs.reshape(merged))
        if outputs.shape[first : first + 1] != merged[first : first + 1]:
            raise ValueError(f"TimeDistributed: the layer must keep axis {first} of {merged}")
        return outputs.reshape(outputs.shape[:first] + pair + outputs.shape[first + 1 :])
