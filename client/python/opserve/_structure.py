"""What a user's function returns: a tensor, or tuples, lists and dicts of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """The same structure, with `function` applied to all else, in order."""
    if isinstance(structure, dict):
        return {key: map_leaves(function, item) for key, item in structure.items()}
    if isinstance(structure, list | tuple):
        items = [map_leaves(function, item) for item in structure]
        return getattr(structure, "_make", type(structure))(items)  # Named tuples have _make.
    return function(structure)


def leaves(structure: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, structure)
    return found


def with_leaves(structure: Any, replacements: Iterable[Any]) -> Any:
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), structure)
