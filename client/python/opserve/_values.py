"""Values that are not on the server yet, and their form on the wire."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opserve import messages
from opserve.errors import invalid

Shape = tuple[int, ...]

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
INEXACT = (*FLOATS, "complex64", "complex128")
DTYPES = ("bool", *INTEGERS, *INEXACT)

_DTYPES: dict[str, DType] = {}
_SMALL_BYTES = 4 << 10
_CACHED_ELEMENTS = 1 << 16


def _name_of(dtype: Any) -> str:
    return dtype if isinstance(dtype, str) and dtype in DTYPES else _numpy_name(np.dtype(dtype))


@functools.lru_cache(maxsize=64)
def _numpy_name(dtype: np.dtype[Any]) -> str:
    return str(dtype.name)  # NumPy takes microseconds to spell it.


class DType(str):
    """A dtype's name, since NumPy has no bfloat16. It equals NumPy's dtype of that name too."""

    def __new__(cls, dtype: DTypeLike) -> DType:
        """There is one object for each name, which makes comparing signatures quick."""
        try:
            name = _name_of(dtype)
        except TypeError:
            name = str(dtype)
        if name not in DTYPES:
            raise invalid(f"the dtype {name} is not one of {', '.join(DTYPES)}", "DTYPE_MISMATCH")
        return _DTYPES.get(name) or _DTYPES.setdefault(name, super().__new__(cls, name))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, np.dtype | type):
            other = _name_of(other)
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


Type = tuple[DType, Shape]


def type_of(message: messages.Tensor) -> Type:
    return DType(message.dtype), tuple(message.shape)


@functools.cache
def _storage(dtype: str) -> np.dtype[Any]:
    return np.dtype("uint16" if dtype == "bfloat16" else str(dtype)).newbyteorder("<")


def _bfloat16_bits(values: NDArray[Any]) -> NDArray[Any]:
    """Rounds to nearest even."""
    flat, rounded = values.reshape(-1), np.empty(values.size, np.uint16)
    for start in range(0, values.size, _CACHED_ELEMENTS):
        part = slice(start, start + _CACHED_ELEMENTS)
        floats = flat[part].astype(np.float32)
        bits = floats.view(np.uint32)  # Only a NaN's can wrap.
        rounded[part] = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.reshape(values.shape)


def _exact_integers(plain: Any, dtype: str) -> NDArray[Any]:
    """NumPy would wrap some, and take others through float64."""
    numbers, limits = np.array(plain, object), np.iinfo(_storage(dtype))
    for number in numbers.flat:
        if not limits.min <= number <= limits.max:
            raise invalid(f"{number} does not fit {dtype}", "DTYPE_MISMATCH")
    return numbers


@dataclasses.dataclass(frozen=True)
class Array:
    """Little-endian and row-major. A bfloat16 is held as its bits."""

    dtype: DType
    stored: NDArray[Any]

    @staticmethod
    def of(values: Any, dtype: DTypeLike | None = None) -> Array:
        """Python's floats get 32 bits, unless `dtype` is given. Copies only if it must."""
        array = np.asarray(values)
        wanted, is_plain = DType(array.dtype), is_plain_python(values)
        if dtype is not None:
            wanted = DType(dtype)
        elif is_plain and wanted in INEXACT:
            wanted = DType("float32" if wanted in FLOATS else "complex64")
        if array.dtype.kind == "c" and not wanted.startswith("complex"):
            raise invalid(f"complex numbers do not fit {wanted}", "DTYPE_MISMATCH")
        if wanted == "bfloat16":
            array = _bfloat16_bits(array)
        elif is_plain and wanted in INTEGERS:
            array = _exact_integers(values, wanted)
        return Array(wanted, np.asarray(array, _storage(wanted), order="C"))

    @staticmethod
    def empty(dtype: str, shape: Sequence[int]) -> Array:
        return Array(DType(dtype), np.empty(tuple(shape), _storage(dtype)))

    @property
    def shape(self) -> Shape:
        return self.stored.shape

    @property
    def is_small(self) -> bool:
        """Whether its contents cost little in a message or in a key."""
        return self.stored.nbytes <= _SMALL_BYTES

    def copy(self) -> Array:
        """For keeping it, since it may share the memory of the caller's array."""
        return Array(self.dtype, self.stored.copy())

    @property
    def buffer(self) -> memoryview:
        return self.stored.reshape(-1).view(np.uint8).data

    def header(self) -> messages.Tensor:
        return messages.Tensor(dtype=self.dtype, shape=self.stored.shape)

    def message(self) -> messages.Tensor:
        return messages.Tensor(dtype=self.dtype, shape=self.shape, data=self.stored.tobytes())

    def numpy(self) -> NDArray[Any]:
        if self.dtype != "bfloat16":
            return self.stored
        return np.asarray(self.stored.astype(np.uint32) << np.uint32(16)).view(np.float32)


def is_plain_python(value: object) -> bool:
    """Whether it is a number, or lists of them, with no dtype of its own."""
    if type(value) in (int, float):
        return True
    if isinstance(value, list | tuple):
        return all(map(is_plain_python, value))
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def dtype_beside(plain: Any, other: str) -> str | None:
    """The dtype that Python's numbers take beside a tensor: its own, if that is of their kind."""
    array = np.asarray(plain)
    if array.dtype.kind == "c":
        return "complex128" if other in ("float64", "complex128") else None
    fitting = {"f": INEXACT, "b": DTYPES}.get(array.dtype.kind, INTEGERS + INEXACT)
    return other if other in fitting or array.size == 0 else None


def array_beside(plain: Any, other: str) -> Array:
    """Python's numbers, in the dtype that they take beside a tensor of `other`, if given."""
    if isinstance(plain, list | tuple):
        if len(plain) > 8 or any(isinstance(item, list | tuple) for item in plain):
            return _array_beside(plain, other)
        plain = tuple(plain)
    return _remembered(plain, other, repr(plain))


def _array_beside(plain: Any, other: str) -> Array:
    return Array.of(plain, dtype_beside(plain, other) if other else None)


@functools.lru_cache(maxsize=1024)
def _remembered(plain: Any, other: str, spelling: str) -> Array:
    """`spelling` tells 1 from 1.0 and True, and 0.0 from -0.0."""
    return _array_beside(plain, other)


class Init:
    """Values that the server makes, such as `Init("normal", (8, 3, 3, 3), sigma=0.1, seed=7)`.

    It stands wherever an array can. docs/ops.md lists the kinds and their fields. One seed always
    gives one tensor.
    """

    def __init__(
        self,
        kind: str,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        *,
        seed: int = 0,
        **fields: float,
    ) -> None:
        self.dtype = DType(dtype)
        self.shape: Shape = tuple(map(operator.index, shape))
        try:
            self._recipe = messages.Initializer(kind=kind, seed=seed, **fields)
        except (TypeError, ValueError) as error:
            raise invalid(f"the initializer {kind!r}: {error}") from None

    def message(self) -> messages.Tensor:
        return messages.Tensor(dtype=self.dtype, shape=self.shape, init=self._recipe)

    @property
    def key(self) -> str:
        """Tells recipes apart."""
        return self._recipe.SerializeToString().hex()

    def __repr__(self) -> str:
        return f"Init({self._recipe.kind!r}, {self.shape}, {self.dtype!r})"
