"""The base of all networks and layers."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from opserve.mindspore import _graph, context
from opserve.mindspore._compiled import Compiler
from opserve.mindspore._dispatch import float_dtype
from opserve.mindspore._gradients import map_tensors, tensors_in, with_bprop
from opserve.mindspore._runtime import runtime
from opserve.mindspore.common import dtype as mstype
from opserve.mindspore.common.parameter import UNNAMED, Parameter, ParameterTuple
from opserve.mindspore.common.tensor import Tensor

Hook = Callable[..., Any]


class Cell:
    """A subclass defines `construct`. Its attributes that are Cells or Parameters belong to it."""

    _reports_changes = True

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        vars(self).update(
            _cells={},
            _params={},
            _auto_prefix=True,
            _flags={},
            _hooks_before={},
            _hooks_after={},
            _float_dtype=None,
            _declared_inputs=None,
            _compiler=Compiler(),
            training=False,
            requires_grad=False,
        )
        return self

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self._cells: dict[str, Cell]
        self._params: dict[str, Parameter]
        self.training: bool
        vars(self)["_auto_prefix"] = auto_prefix
        self._flags.update(flags or {})

    def __copy__(self) -> Cell:
        """It shares the children and the Parameters, but neither their lists nor the graphs."""
        copy: Cell = Cell.__new__(type(self))
        own = {name: dict(vars(self)[name]) for name, x in vars(copy).items() if type(x) is dict}
        vars(copy).update(vars(self), **own, _compiler=Compiler())
        return copy

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise AttributeError(f"the Cell {type(self).__name__} must define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._declared_inputs is not None and _graph.running.get() is None:
            _check_inputs(self._declared_inputs, args)
        if context.is_graph_mode():
            return self._compiler.call(self.__run, args, kwargs)
        return self.__run(*args, **kwargs)

    compile_and_run = __call__

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: a graph is recorded by its first call."""

    def __run(self, /, *args: Any, **kwargs: Any) -> Any:
        for hook in self._hooks_before.values():
            _graph.forbid_replay()
            if (changed := hook(self.__cell_id(), args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        if self._float_dtype is None:
            result = self.__forward(args, kwargs)
        else:
            result = self.__forward_as(self._float_dtype, args, kwargs)
        for hook in self._hooks_after.values():
            _graph.forbid_replay()
            if (changed := hook(self.__cell_id(), args, result)) is not None:
                result = changed
        return result

    def __forward(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if hasattr(type(self), "bprop"):
            if any(one._is_watched() for one in self.get_parameters()):
                raise RuntimeError(f"{self.cls_name}'s bprop gives no gradient for its Parameters")
            if tensors_in(kwargs):
                raise TypeError(f"{self.cls_name} has a bprop, so it takes tensors by position")
            return with_bprop(functools.partial(self.construct, **kwargs), self.bprop, args)
        return self.construct(*args, **kwargs)

    def __forward_as(self, dtype: mstype.Type, args: Any, kwargs: Any) -> Any:
        def cast(x: Tensor) -> Tensor:
            return x.astype(dtype, copy=False) if x.dtype.is_floating else x

        token = float_dtype.set(dtype)
        try:
            return self.__forward(*map_tensors(cast, (args, kwargs)))
        finally:
            float_dtype.reset(token)

    def __cell_id(self) -> str:
        return f"{self.cls_name}({id(self)})"

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self.insert_param_to_cell(name, value)
        elif isinstance(value, Cell):
            self.insert_child_to_cell(name, value)
            if self._auto_prefix:
                value.update_parameters_name(f"{name}.")
        elif isinstance(value, Tensor) and isinstance(vars(self).get(name), Parameter):
            vars(self)[name].set_data(value)
        else:
            self.__put(name, value)
            if isinstance(value, tuple | list) and all(isinstance(x, Parameter) for x in value):
                self.__adopt(name, value)

    def __adopt(self, name: str, parameters: Sequence[Parameter]) -> None:
        for index, parameter in enumerate(parameters):
            if parameter.name == UNNAMED:
                parameter.name = f"{name}.{index}"
            if isinstance(parameters, ParameterTuple):
                self._params[parameter.name] = parameter

    def __put(self, name: str, value: Any) -> None:
        if name in vars(self) and vars(self)[name] is value:
            return
        # No graph can have read an attribute that is new, unless it is the one being recorded.
        if hasattr(self, name) or _graph.running.get() is not None:
            runtime.epoch += 1
        if not isinstance(value, Cell):
            self._cells.pop(name, None)
        if not isinstance(value, Parameter):
            self._params.pop(name, None)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._cells.pop(name, None)
        self._params.pop(name, None)
        runtime.epoch += 1

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the Cell {type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        lines = [f"({name}): {cell!r}" for name, cell in self._cells.items()]
        inner = "".join(f"\n{line}".replace("\n", "\n  ") for line in lines)
        return f"{self.cls_name}<{self.extend_repr()}{inner}>"

    def extend_repr(self) -> str:
        return ""

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    def insert_param_to_cell(
        self, param_name: str, param: Parameter, check_name_contain_dot: bool = True
    ) -> None:
        if param.name == UNNAMED:
            param.name = param_name
        self.__put(param_name, param)
        self._params[param_name] = param

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        if not isinstance(child_cell, Cell):
            raise TypeError(f"a child must be a Cell, got {type(child_cell).__name__}")
        self.__put(child_name, child_cell)
        self._cells[child_name] = child_cell

    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(self._cells.values()))

    def name_cells(self) -> OrderedDict[str, Cell]:
        return OrderedDict(self._cells)

    def cells_and_names(
        self, cells: set[Cell] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, Cell]]:
        """Itself and all Cells within it, each once."""
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            yield name_prefix, self
            for name, cell in self._cells.items():
                yield from cell.cells_and_names(seen, f"{name_prefix}.{name}".lstrip("."))

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        seen = set()
        cells = self.cells_and_names(name_prefix=name_prefix) if expand else [(name_prefix, self)]
        for prefix, cell in cells:
            for name, parameter in cell._params.items():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{prefix}.{name}".lstrip("."), parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        return OrderedDict((one.name, one) for one in self.get_parameters(recurse))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [one for one in self.get_parameters(recurse) if one.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [one for one in self.get_parameters(recurse) if not one.requires_grad]

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        return {one: one for one in self.get_parameters()}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        for name, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + name

    def apply(self, fn: Callable[[Cell], Any]) -> Cell:
        for cell in self.cells():
            cell.apply(fn)
        fn(self)
        return self

    def set_train(self, mode: bool = True) -> Cell:
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self

    @property
    def phase(self) -> str:
        return "train" if self.training else "predict"

    def set_grad(self, requires_grad: bool = True) -> Cell:
        self.requires_grad = requires_grad
        return self

    def to_float(self, dst_type: mstype.Type) -> Cell:
        """Each op within it then takes its floats in that dtype. Parameters keep their own."""
        if dst_type not in (mstype.float16, mstype.bfloat16, mstype.float32):
            raise ValueError(f"to_float takes float16, bfloat16 or float32, got {dst_type}")
        for _, cell in self.cells_and_names():
            cell._float_dtype = dst_type
        return self

    def add_flags(self, **flags: Any) -> Cell:
        self._flags.update(flags)
        for name, value in flags.items():
            setattr(self, name, value)
        for name, dtype in {"fp16": mstype.float16, "fp32": mstype.float32}.items():
            if flags.get(name):
                self._float_dtype = dtype
        return self

    def add_flags_recursive(self, **flags: Any) -> Cell:
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        return dict(self._flags)

    def recompute(self, **kwargs: Any) -> None:
        """A hint that changes no result. The server plans a graph's memory by itself."""

    def set_jit_config(self, jit_config: Any) -> None:
        """Likewise."""

    def set_inputs(self, *inputs: Any) -> None:
        """Calls must then fit these types. Each new set of sizes has a graph of its own."""
        self._declared_inputs = inputs

    def get_inputs(self) -> Any:
        return self._declared_inputs

    def register_forward_pre_hook(self, hook_fn: Hook) -> HookHandle:
        return HookHandle(self._hooks_before, hook_fn)

    def register_forward_hook(self, hook_fn: Hook) -> HookHandle:
        return HookHandle(self._hooks_after, hook_fn)


class HookHandle:
    def __init__(self, hooks: dict[HookHandle, Hook], hook: Hook) -> None:
        self._hooks = hooks
        hooks[self] = hook
        runtime.epoch += 1

    def remove(self) -> None:
        self._hooks.pop(self, None)


def _check_inputs(declared: Sequence[Any], given: Sequence[Any]) -> None:
    if len(declared) != len(given):
        raise ValueError(f"set_inputs declared {len(declared)} inputs, but {len(given)} came")
    for position, (wanted, x) in enumerate(zip(declared, given, strict=True)):
        if not isinstance(wanted, Tensor):
            continue
        if not isinstance(x, Tensor) or x.dtype is not wanted.dtype:
            got = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"set_inputs declared input {position} as {wanted.dtype}, got {got}")
        fits = x.ndim == wanted.ndim and all(
            size in (-1, own) for size, own in zip(wanted.shape, x.shape, strict=True)
        )
        # As in MindSpore, a scalar passes for any shape.
        if not fits and wanted.shape != (-2,) and x.ndim > 0:
            raise ValueError(
                f"set_inputs declared input {position} with shape {wanted.shape}, got {x.shape}"
            )
