"""Gathers the functions, classes and Tensor methods that a package's files define."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from opserve.mindspore.common.tensor import Tensor
from opserve.mindspore.ops.primitive import Primitive

_Function = TypeVar("_Function", bound=Callable[..., Any])

# What `function_of` and `alias` make says that it is from there.
_FACTORY = Primitive.__module__
_methods: set[Callable[..., Any]] = set()


def method(function: _Function) -> _Function:
    """Makes a function a method of Tensor too, under each name that it has in its file."""
    _methods.add(function)
    return function


def definitions(package: str) -> dict[str, Any]:
    """The public ones, of all the package's public files."""
    found: dict[str, Any] = {}
    for file in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if file.name.startswith("_"):
            continue
        module = importlib.import_module(f"{package}.{file.name}")
        factory = vars(importlib.import_module(_FACTORY))
        for name, value in vars(module).items():
            origin = getattr(value.fget if isinstance(value, property) else value, "__module__", "")
            is_own = origin == module.__name__ or (origin == _FACTORY and name not in factory)
            # An alias of what a file beside it defines counts too.
            is_beside = str(origin).startswith(f"{package}.") and name not in found
            is_public = not name.startswith("_") or name.endswith("__")
            is_definition = inspect.isclass(value) or callable(value) or isinstance(value, property)
            is_primitive = isinstance(value, Primitive)
            if (is_own or is_beside or is_primitive) and is_public and is_definition:
                found[name] = value
    return found


def add_methods(functions: dict[str, Any], methods: dict[str, Any]) -> None:
    """Of `functions`, those that were marked. Tensor's own stay."""
    marked = {name: one for name, one in functions.items() if one in _methods}
    own = set(vars(Tensor))
    for name, one in {**marked, **methods}.items():
        if name not in own:
            setattr(Tensor, name, one)
