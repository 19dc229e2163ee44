"""Writes MindIR models and checkpoints field by field, for files that MindSpore would not write."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

EXPORTS = Path(__file__).parents[1] / "workloads/mindir"

FLOAT32, INT64, STRING, BOOL, COMPLEX64 = 1, 7, 8, 9, 14
_TENSOR, _TUPLE, _MEMORY_STATE = 19, 20, 23

Constant: TypeAlias = bool | int | float | str | np.ndarray | tuple["Constant", ...] | None


def _varint(number: int) -> bytes:
    number %= 1 << 64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def field(number: int, *values: int | float | str | bytes) -> bytes:
    def one(value: int | float | str | bytes) -> bytes:
        if isinstance(value, int):
            return _varint(number << 3) + _varint(value)
        if isinstance(value, float):
            return _varint(number << 3 | 5) + struct.pack("<f", value)
        contents = value.encode() if isinstance(value, str) else value
        return _varint(number << 3 | 2) + _varint(len(contents)) + contents

    return b"".join(map(one, values))


def tensor_type(shape: Sequence[int], element_type: int = FLOAT32) -> bytes:
    return field(1, *shape) + field(2, element_type)


def _attribute(value: Constant) -> bytes:
    """An array is float32, and None is the token that orders updates."""
    if value is None:
        return field(16, _MEMORY_STATE)
    if isinstance(value, np.ndarray):
        return field(16, _TENSOR) + field(12, tensor_type(value.shape) + field(9, value.tobytes()))
    if isinstance(value, tuple):
        return field(16, _TUPLE) + field(17, *map(_attribute, value))
    kind, number = {bool: (BOOL, 3), int: (INT64, 3), float: (FLOAT32, 2), str: (8, 5)}[type(value)]
    return field(16, kind) + field(number, value)


def constant(name: str, value: Constant) -> bytes:
    return field(2, name) + field(4, "Constant") + field(5, _attribute(value))


def call(output: str, callee: str, *inputs: str, element_type: int = FLOAT32) -> bytes:
    declared = field(1, "shape") + field(16, _TENSOR) + field(12, tensor_type([-2], element_type))
    return field(1, *inputs) + field(2, output) + field(4, f"REF::{callee}") + field(5, declared)


def parameter(name: str, shape: Sequence[int], contents: bytes = b"") -> bytes:
    """`contents` is the field with its elements or its external data."""
    return tensor_type(shape) + field(7, name) + field(13, name) + contents


def elements(array: np.ndarray) -> bytes:
    return field(9, array.tobytes())


def external_data(location: str, offset: int, length: int) -> bytes:
    return field(12, field(1, location) + field(2, offset) + field(3, length))


def graph(
    name: str,
    inputs: dict[str, bytes],
    nodes: Sequence[bytes],
    output: str,
    parameters: Sequence[bytes] = (),
) -> bytes:
    ports = [field(1, port) + field(2, declared) for port, declared in inputs.items()]
    body = field(1, *nodes) + field(2, name) + field(3, *parameters)
    return body + field(5, *ports) + field(6, field(1, output))


def model(*graphs: bytes, release: str = "2.7.0", **primitives: dict[str, Constant]) -> bytes:
    """Each primitive is called by the name of its op, and has these attributes."""
    table = [
        field(1, op)
        + field(2, op)
        + field(3, *(field(1, k) + _attribute(v) for k, v in has.items()))
        for op, has in primitives.items()
    ]
    head = field(2, "MindSpore") + field(5, release)
    return head + field(7, graphs[0]) + field(8, *graphs[1:]) + field(10, 1) + field(12, *table)


def entry(name: str, shape: Sequence[int], dtype: str, contents: bytes) -> bytes:
    """One of a checkpoint, which is any number of them in a row."""
    return field(
        1, field(1, name) + field(2, field(1, *shape) + field(2, dtype) + field(3, contents))
    )
