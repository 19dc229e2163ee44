"""Turns Python's values into an op's attributes, with MindSpore's errors for wrong ones."""

from __future__ import annotations

from typing import Any

from opserve import messages
from opserve._structure import leaves
from opserve.mindspore.common.tensor import Tensor, plain, supported_dtype

Attribute = messages.OpInfo.Attribute

# The types of the items of each kind. A bool is no int here.
_ITEMS: dict[str, tuple[type, ...]] = {
    "boolean": (bool,),
    "flag": (bool, int),
    "integer": (int,),
    "integers": (int,),
    "integer_pairs": (int,),
    "real": (bool, int, float),
    "reals": (int, float),
    "choice": (str,),
}
_LISTS = ("integers", "integer_pairs", "reals")


def converted(op: str, attribute: Attribute, value: Any) -> Any:
    """Reads a Tensor. The server checks the value, and this only what the wire would lose."""
    kind = attribute.kind
    if kind == "dtype":
        return supported_dtype(value).name
    is_single = kind not in _LISTS
    result = value.item() if is_single and isinstance(value, Tensor) and value.size == 1 else value
    result = plain(result)
    if kind in _ITEMS and (
        (is_single and isinstance(result, tuple) and "list" not in attribute.type)
        or any(type(item) not in _ITEMS[kind] for item in leaves(result))
    ):
        raise TypeError(f"{op}: {attribute.name} must be {attribute.type}, got {value!r}")
    return float(result) if kind == "real" else result


def check_early(op: str, attribute: Attribute, value: Any) -> None:
    """For a primitive's constructor, which has no inputs to ask the server about."""
    for item in leaves(converted(op, attribute, value)):
        if isinstance(item, str):
            fits = not attribute.choices or item.lower() in map(str.lower, attribute.choices)
        else:
            is_low = item <= attribute.min if attribute.excludes_min else item < attribute.min
            is_high = attribute.HasField("max") and item > attribute.max
            fits = not (attribute.HasField("min") and is_low) and not is_high
        if not fits:
            raise ValueError(f"{op}: {attribute.name} must be {attribute.type}, got {value!r}")
