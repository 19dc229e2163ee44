"""The base of all networks and layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opserve.mindspore.common.parameter import UNNAMED, Parameter
from opserve.mindspore.common.tensor import Tensor


class Cell:
    """A subclass defines `construct`. Its attributes that are Cells or Parameters belong to it."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        vars(self).update(
            _cells={},
            _params={},
            _auto_prefix=True,
            _flags={},
            _declared_inputs=None,
            training=False,
            requires_grad=False,
        )
        return self

    def __init__(self, auto_prefix: bool = True, flags: dict[str, Any] | None = None) -> None:
        self._cells: dict[str, Cell]
        self._params: dict[str, Parameter]
        self._flags: dict[str, Any]
        self.training: bool
        vars(self)["_auto_prefix"] = auto_prefix
        self._flags.update(flags or {})

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise AttributeError(f"the Cell {type(self).__name__} must define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.construct(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self.insert_param_to_cell(name, value)
        elif isinstance(value, Cell):
            self.insert_child_to_cell(name, value)
            if self._auto_prefix:
                value.update_parameters_name(f"{name}.")
        elif name in self._params and isinstance(value, Tensor):
            self._params[name].set_data(value)
        else:
            self._put(name, value)

    def _put(self, name: str, value: Any) -> None:
        if not isinstance(value, Cell):
            self._cells.pop(name, None)
        if not isinstance(value, Parameter):
            self._params.pop(name, None)
        object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the Cell {type(self).__name__} has no attribute {name!r}")

    def insert_param_to_cell(self, param_name: str, param: Parameter) -> None:
        if param.name == UNNAMED:
            param.name = param_name
        self._put(param_name, param)
        self._params[param_name] = param

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        self._put(child_name, child_cell)
        self._cells[child_name] = child_cell

    def cells_and_names(self, cells: Any = None, name_prefix: str = "") -> Iterator[Any]:
        """Itself and all Cells within it, each once."""
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            yield name_prefix, self
            for name, cell in self._cells.items():
                yield from cell.cells_and_names(seen, f"{name_prefix}.{name}".lstrip("."))

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[Any]:
        seen = set()
        cells = self.cells_and_names(name_prefix=name_prefix) if expand else [(name_prefix, self)]
        for prefix, cell in cells:
            for name, parameter in cell._params.items():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{prefix}.{name}".lstrip("."), parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [one for one in self.get_parameters(recurse) if one.requires_grad]

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        for name, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + name

    def set_train(self, mode: bool = True) -> Cell:
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self
