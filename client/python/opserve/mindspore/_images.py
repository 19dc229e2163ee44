"""What the functions and layers of images share: their arguments, and axes of size 1."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opserve.mindspore._core import Tensor, op

Sizes = int | Sequence[int]


def check_rank(name: str, x: Any, *ranks: int) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} takes a Tensor, got {type(x).__name__}")
    if ranks and x.ndim not in ranks:
        raise ValueError(f"{name} takes rank {' or '.join(map(str, ranks))}, got shape {x.shape}")


def check_type(name: str, value: Any, *types: type) -> None:
    """A bool is no int here."""
    if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        wanted = " or ".join(one.__name__ for one in types)
        raise TypeError(f"{name} must be {wanted}, got {value!r}")


def per_axis(name: str, value: Sizes, rank: int, least: int = 1) -> tuple[int, ...]:
    """From one number for all axes, or one for each."""
    items = tuple(value) if isinstance(value, Sequence) else (value,)
    for item in items:
        check_type(name, item, int)
    if len(items) not in (1, rank) or min(items) < least:
        raise ValueError(f"{name} must be 1 or {rank} integers of {least} or more, got {value!r}")
    return items * (rank // len(items))


def sides(padding: Sizes, rank: int) -> tuple[int, ...]:
    """The padding before and after each axis in turn."""
    if isinstance(padding, Sequence) and len(padding) == 2 * rank:
        return per_axis("padding", padding, 2 * rank, 0)
    return tuple(amount for amount in per_axis("padding", padding, rank, 0) for _ in range(2))


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    y: Tensor = x if x.shape == tuple(shape) else op("Reshape", x, shape=tuple(shape))
    return y


def expanded(x: Tensor, axis: int, count: int = 1) -> Tensor:
    """With `count` more axes of size 1 at `axis`."""
    return reshaped(x, (*x.shape[:axis], *(1,) * count, *x.shape[axis:]))


def with_axes(function: Callable[..., Any], axis: int, count: int, *inputs: Tensor) -> Any:
    """Calls `function` on expanded inputs, and takes those axes from its results."""
    results = function(*(expanded(x, axis, count) for x in inputs))

    def narrowed(y: Tensor) -> Tensor:
        return reshaped(y, y.shape[:axis] + y.shape[axis + count :])

    return tuple(map(narrowed, results)) if isinstance(results, tuple) else narrowed(results)


def batched(function: Callable[..., Any], name: str, rank: int, *inputs: Tensor) -> Any:
    """For images of `rank` spatial axes, which may lack their batch axis."""
    check_rank(name, inputs[0], rank + 1, rank + 2)
    return with_axes(function, 0, rank + 2 - inputs[0].ndim, *inputs)


def kept_sizes(output_size: Any) -> Any:
    """An adaptive pool's sizes, with -1 for None."""
    sizes = output_size if isinstance(output_size, Sequence) else [output_size]
    if any(isinstance(size, int) and size < 1 for size in sizes):
        raise ValueError(f"output_size must hold None or sizes above 0, got {output_size!r}")
    if sizes is not output_size:
        return output_size
    return [-1 if size is None else size for size in sizes]
