"""Primitives and functions. The package's own `__init__` gathers them from the folders here."""

from __future__ import annotations

from typing import Any

from opserve.mindspore.ops import function, operations
from opserve.mindspore.ops.primitive import (
    Primitive,
    PrimitiveWithCheck,
    PrimitiveWithInfer,
    constexpr,
    prim_attr_register,
)

functional = composite = function

__all__ = [
    "Primitive",
    "PrimitiveWithCheck",
    "PrimitiveWithInfer",
    "composite",
    "constexpr",
    "function",
    "functional",
    "operations",
    "prim_attr_register",
]


def __getattr__(name: str) -> Any:
    if name[:1].isupper():
        return getattr(operations, name)
    raise AttributeError(f"opserve lacks ops.{name}")
