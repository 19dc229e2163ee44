"""Python's operators, and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, as_tensor, mstype, op


def _is_operand(value: object) -> bool:
    return isinstance(
        value, Tensor | np.ndarray | np.generic | int | float | complex | list | tuple
    )


def _binary(
    name: str, *, on_bools: str = "", reflected: bool = False
) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        if not _is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        is_logical = on_bools and self.dtype.is_bool and as_tensor(other).dtype.is_bool
        pair = (other, self) if reflected else (self, other)
        result: Tensor = op(on_bools if is_logical else name, *pair)
        return result

    return method


def _both_ways(name: str, on_bools: str = "") -> tuple[Callable[[Tensor, Any], Tensor], ...]:
    return tuple(_binary(name, on_bools=on_bools, reflected=way) for way in (False, True))


def astype(self: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    wanted = mstype.as_dtype(dtype)
    if wanted is self.dtype:
        return Tensor(self) if copy else self
    return as_tensor(op("Cast", self, dtype=wanted))


def __pos__(self: Tensor) -> Tensor:
    return self


def __neg__(self: Tensor) -> Tensor:
    return as_tensor(op("Neg", self))


def __abs__(self: Tensor) -> Tensor:
    return as_tensor(op("Abs", self))


def __invert__(self: Tensor) -> Tensor:
    return as_tensor(op("LogicalNot", as_tensor(self, mstype.bool_)))


def __round__(self: Tensor) -> Tensor:
    return as_tensor(self.round())


def __matmul__(self: Tensor, other: Any) -> Tensor:
    return as_tensor(self.matmul(as_tensor(other)))


def __rmatmul__(self: Tensor, other: Any) -> Tensor:
    return as_tensor(other) @ self


__add__, __radd__ = _both_ways("Add")
__sub__, __rsub__ = _both_ways("Sub")
__mul__, __rmul__ = _both_ways("Mul")
__truediv__, __rtruediv__ = _both_ways("Div")
__floordiv__, __rfloordiv__ = _both_ways("FloorDiv")
__mod__, __rmod__ = _both_ways("FloorMod")
__pow__, __rpow__ = _both_ways("Pow")
__and__, __rand__ = _both_ways("BitwiseAnd", "LogicalAnd")
__or__, __ror__ = _both_ways("BitwiseOr", "LogicalOr")
__xor__, __rxor__ = _both_ways("BitwiseXor", "LogicalXor")
__lt__, __le__ = _binary("Less"), _binary("LessEqual")
__gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
__eq__, __ne__ = _binary("Equal"), _binary("NotEqual")
