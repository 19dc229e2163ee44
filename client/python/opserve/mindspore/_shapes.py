"""What the functions that rearrange tensors share."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, op, plain


def run(name: str, /, *inputs: Any, **attrs: Any) -> Tensor:
    """For an op with one result."""
    result: Tensor = op(name, *inputs, **attrs)
    return result


def run_many(name: str, /, *inputs: Any, **attrs: Any) -> tuple[Tensor, ...]:
    return tuple(op(name, *inputs, **attrs))


def check_tensor(value: Any, name: str = "input") -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a Tensor, got {type(value).__name__}")
    return value


def check_tensors(values: Any, name: str = "tensors") -> list[Tensor]:
    if not isinstance(values, list | tuple):
        raise TypeError(f"{name} must be a list or a tuple, got {type(values).__name__}")
    if not values:
        raise ValueError(f"{name} must not be empty")
    return [check_tensor(value, f"each of {name}") for value in values]


def check_int(value: Any, name: str, lowest: int | None = None) -> int:
    number = plain(value)
    if type(number) is not int:
        raise TypeError(f"{name} must be an int, got {value!r}")
    if lowest is not None and number < lowest:
        raise ValueError(f"{name} must be {lowest} or more, got {number}")
    return number


def check_ints(values: Any, name: str, lowest: int | None = None) -> tuple[int, ...]:
    """One int stands for a tuple of one."""
    given = plain(values)
    items = given if isinstance(given, tuple) else (given,)
    return tuple(check_int(item, name, lowest) for item in items)


def check_rank(value: Any, lowest: int, name: str = "input") -> Tensor:
    tensor = check_tensor(value, name)
    if tensor.ndim < lowest:
        raise ValueError(f"{name} must have rank {lowest} or more, got shape {tensor.shape}")
    return tensor


def axis_in(rank: int, axis: Any, name: str = "axis") -> int:
    """Counted from the front."""
    number = check_int(axis, name)
    if not -rank <= number < rank:
        raise ValueError(f"{name} must be in [{-rank}, {rank}), got {number}")
    return number % rank


def unpacked(arguments: tuple[Any, ...]) -> tuple[int, ...]:
    """For a method that takes either several ints or one sequence of them."""
    return check_ints(arguments[0] if len(arguments) == 1 else arguments, "each size or axis")


def with_size(shape: tuple[int, ...], axis: int, *sizes: int) -> tuple[int, ...]:
    """With `sizes` in place of that of `axis`."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """An index that applies `item` to `axis`."""
    return (*[slice(None)] * axis, item)
