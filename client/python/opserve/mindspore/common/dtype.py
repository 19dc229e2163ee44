"""MindSpore's dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np


class Type:
    """There is one object for each dtype. `name` is opserve's, and `str` gives MindSpore's."""

    def __init__(self, name: str, title: str, itemsize: int) -> None:
        self.name = name
        self.itemsize = itemsize
        self.is_floating = "float" in name
        self.is_integer = "int" in name
        self.is_bool = name == "bool"
        self.is_complex = "complex" in name
        self._title = title
        _BY_NAME[name] = self

    def __str__(self) -> str:
        return self._title

    def __repr__(self) -> str:
        return "mindspore.bool_" if self.is_bool else f"mindspore.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


class Int(Type):
    """A signed integer."""


class UInt(Type):
    """An unsigned integer."""


class Float(Type):
    """A floating-point number."""


_BY_NAME: dict[str, Type] = {}

bool_ = Type("bool", "Bool", 1)
int8 = byte = Int("int8", "Int8", 1)
int16 = short = Int("int16", "Int16", 2)
int32 = intc = Int("int32", "Int32", 4)
int64 = intp = int_ = Int("int64", "Int64", 8)
uint8 = ubyte = UInt("uint8", "UInt8", 1)
uint16 = ushort = UInt("uint16", "UInt16", 2)
uint32 = uintc = UInt("uint32", "UInt32", 4)
uint64 = uintp = uint = UInt("uint64", "UInt64", 8)
float16 = half = Float("float16", "Float16", 2)
bfloat16 = Float("bfloat16", "BFloat16", 2)
float32 = single = Float("float32", "Float32", 4)
float64 = double = float_ = Float("float64", "Float64", 8)
complex64 = Type("complex64", "Complex64", 8)
complex128 = Type("complex128", "Complex128", 16)
string = Type("string", "String", 0)  # No tensor has it.

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
signed_type = (*int_type, *float_type, complex64, complex128)
number_type = (*signed_type, *uint_type)
all_types = (bool_, *number_type)


def as_dtype(dtype: Any) -> Type:
    """Takes a dtype of MindSpore's or NumPy's, its name, or one of Python's types of numbers."""
    if isinstance(dtype, Type):
        return dtype
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    if isinstance(dtype, str | type | np.dtype):
        numpy_dtype = np.dtype(dtype)
        if numpy_dtype.kind in "SU":
            return string
        if numpy_dtype.name in _BY_NAME:
            return _BY_NAME[numpy_dtype.name]
    raise TypeError(f"expected a dtype, got {dtype!r}")


def pytype_to_dtype(obj: Any) -> Type:
    return as_dtype(obj)


def get_py_obj_dtype(obj: Any) -> Type:
    return as_dtype(getattr(obj, "dtype", type(obj)))


def dtype_to_nptype(type_: Type) -> Any:
    """NumPy has no bfloat16, whose values come as float32."""
    return np.dtype("float32" if type_ is bfloat16 else type_.name).type


def dtype_to_pytype(type_: Type) -> type:
    return type(dtype_to_nptype(type_)().item())


def type_size_in_bytes(dtype: Type) -> int:
    return dtype.itemsize


__all__ = [
    *("Type", "bool_", "int8", "byte", "int16", "short", "int32", "intc", "int64", "intp", "int_"),
    *("uint8", "ubyte", "uint16", "ushort", "uint32", "uintc", "uint64", "uintp", "uint"),
    *("float16", "half", "bfloat16", "float32", "single", "float64", "double", "float_"),
    *("complex64", "complex128", "string", "number_type"),
    *("dtype_to_nptype", "dtype_to_pytype", "get_py_obj_dtype", "pytype_to_dtype"),
]
