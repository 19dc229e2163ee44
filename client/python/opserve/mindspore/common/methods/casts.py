"""Shorthands for astype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, mstype


def _cast_to(dtype: mstype.Type) -> Callable[[Tensor], Tensor]:
    return lambda self: to(self, dtype)


def to(self: Tensor, dtype: Any) -> Tensor:
    return as_tensor(self.astype(dtype))


def type_as(self: Tensor, other: Tensor) -> Tensor:
    return to(self, other.dtype)


def type(self: Tensor, dtype: Any = None) -> Tensor | str:
    return str(self.dtype) if dtype is None else to(self, dtype)


bool = _cast_to(mstype.bool_)
short = _cast_to(mstype.int16)
int = _cast_to(mstype.int32)
long = _cast_to(mstype.int64)
half = _cast_to(mstype.float16)
float = _cast_to(mstype.float32)
double = _cast_to(mstype.float64)
