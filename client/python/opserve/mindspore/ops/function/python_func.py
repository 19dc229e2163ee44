"""Functions that need no op of the server's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from opserve.mindspore._core import Tensor, mstype
from opserve.mindspore.ops.operations import python_ops

shape = python_ops.Shape()
dyn_shape = python_ops.TensorShape()
rank = python_ops.Rank()
size = python_ops.Size()
dtype = python_ops.DType()
depend = python_ops.Depend()
print_ = print = python_ops.Print()
partial = python_ops.Partial()
tuple_to_array = python_ops.TupleToArray()
scalar_to_tensor = python_ops.ScalarToTensor()
make_tuple = python_ops.MakeTuple()


def is_tensor(obj: Any) -> bool:
    return isinstance(obj, Tensor)


class MultitypeFuncGraph:
    """A function with an overload for each list of types that is registered."""

    _TYPES: dict[str, Any] = {
        "Tensor": Tensor,
        "Number": int | float,
        "Int": int,
        "Float": float,
        "Bool": bool,
        "String": str,
        "Tuple": tuple,
        "List": list,
        "Dictionary": dict,
        "None": type(None),
    }

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self._overloads: list[tuple[Sequence[Any], Callable[..., Any]]] = []

    def register(self, *type_names: Any) -> Callable[[Any], Any]:
        def add(function: Any) -> Any:
            self._overloads.append((type_names, function))
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        for types, function in self._overloads:
            if len(types) == len(args) and all(map(self._matches, args, types)):
                return function(*args)
        kinds = [type(x).__name__ for x in args]
        raise ValueError(f"{self.name} has no overload for {kinds}")

    def _matches(self, value: Any, kind: Any) -> bool:
        if isinstance(kind, mstype.Type):
            return mstype.get_py_obj_dtype(value) is kind
        if kind == "Function":
            return callable(value)
        return kind in self._TYPES and isinstance(value, self._TYPES[kind])


class Map:
    """Applies a function to the items of sequences of one length."""

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        function, sequences = (self.ops, args) if self.ops is not None else (args[0], args[1:])
        return self._apply(function, *sequences)

    def _apply(self, function: Callable[..., Any], *sequences: Any) -> Any:
        order = slice(None, None, -1 if self.reverse else 1)
        rows = list(zip(*sequences, strict=True))[order]
        results = [function(*row) for row in rows][order]
        return results if isinstance(sequences[0], list) else tuple(results)


class HyperMap(Map):
    """Likewise, through nested sequences."""

    def _apply(self, function: Callable[..., Any], *sequences: Any) -> Any:
        if not all(isinstance(x, tuple | list) for x in sequences):
            return function(*sequences)
        return super()._apply(functools.partial(self._apply, function), *sequences)
