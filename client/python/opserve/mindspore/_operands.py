"""Conversions that the mathematical functions share."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, mstype, op, plain


def checked(x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"expected a Tensor, got {type(x).__name__}")
    return x


def floating(x: Any) -> Tensor:
    """Integers and bools become float32."""
    dtype = checked(x).dtype
    return as_tensor(x, mstype.float32 if dtype.is_integer or dtype.is_bool else None)


def in_dtype(x: Any, dtype: Any) -> Tensor:
    """None leaves it as it is."""
    return as_tensor(checked(x), dtype)


def reshaped(x: Any, *shape: int) -> Any:
    return op("Reshape", x, shape=shape)


def axes_of(x: Tensor, axis: Any) -> tuple[int, ...]:
    """Counted from the front. None and an empty tuple are all."""
    given = () if axis is None else plain(axis)
    axes = given if isinstance(given, tuple) else (given,)
    rank = max(x.ndim, 1)
    for one in axes:
        if type(one) is not int:
            raise TypeError(f"an axis must be an int, got {one!r}")
        if not -rank <= one < rank:
            raise ValueError(f"an axis must be in [{-rank}, {rank}), got {one}")
    return tuple(one % rank for one in axes if x.ndim) or tuple(range(x.ndim))
