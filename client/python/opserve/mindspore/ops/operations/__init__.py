"""Primitives: those of the files here, and one for each of the server's other ops."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._runtime import runtime
from opserve.mindspore.ops.primitive import alias


def __getattr__(name: str) -> Any:
    if name[:1].isupper() and runtime.has_op(name):
        return alias(name)
    raise AttributeError(f"opserve lacks the primitive {name}")
