"""MindSpore's Tensor. The files in `methods` and `ops.function` add most of its methods."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opserve import errors
from opserve._interpreter import Operand, Value, as_value
from opserve._structure import map_leaves
from opserve._values import DTYPES, Array, Init
from opserve.mindspore import _graph
from opserve.mindspore._errors import translated, unsupported
from opserve.mindspore._runtime import runtime
from opserve.mindspore.common import dtype as mstype

_MAX_INLINE_BYTES = 4096

next_serial = itertools.count().__next__


class Declared(NamedTuple):
    """A type with no values, for `set_inputs`. Any size is -1, and any rank is (-2,)."""

    dtype: str
    shape: tuple[int, ...]


Source = Value | Array | Init | Declared


class Tensor:
    """A handle to an immutable value, which an assignment replaces.

    Values from the host go to the server when an op first takes them.
    """

    __array_priority__ = 100  # So that `array * tensor` runs on the server, and has a gradient.

    _host: Array | None

    def __init__(
        self,
        input_data: Any = None,
        dtype: Any = None,
        shape: Sequence[int | None] | int | None = None,
        init: Any = None,
        internal: bool = False,
        const_arg: bool = False,
    ) -> None:
        if input_data is None:
            self._begin(_from_type(dtype, shape, init))
        elif init is not None or shape is not None:
            raise ValueError("a Tensor takes either input_data, or a shape and an init")
        elif isinstance(input_data, Tensor):
            self._begin_as(input_data if dtype is None else input_data.astype(dtype))
        else:
            self._begin(_from_host(input_data, dtype))

    def _begin(self, source: Source) -> None:
        self._serial = next_serial()
        self._set(source)

    def _begin_as(self, other: Tensor) -> None:
        self._begin(other._shared_source())
        if not other._is_captured():
            self._host = other._host

    def _set(self, source: Source) -> None:
        self._source = source
        # Kept after the upload, so that reading an axis or a shape from it asks no server.
        self._host = source if isinstance(source, Array) else None

    @staticmethod
    def _of(source: Source) -> Tensor:
        tensor = Tensor.__new__(Tensor)
        tensor._begin(source)
        return tensor

    def _handle(self) -> Tensor:
        """Another one of its class, to the same values."""
        handle = Tensor.__new__(type(self))
        self._operand()
        vars(handle).update(vars(self), _serial=next_serial())
        return handle

    def _shared_source(self) -> Source:
        """For another handle to the same values."""
        is_on_host = not isinstance(self._source, Value) and not self._is_captured()
        return self._source if is_on_host else self._operand()

    def _is_captured(self) -> bool:
        """Whether a graph is being recorded that began after this was made."""
        graph = _graph.running.get()
        return graph is not None and self._serial < graph.first_serial

    def _operand(self) -> Operand:
        """For an op. A small array travels with each call, which saves waiting for an upload."""
        source = self._source
        if isinstance(source, Declared):
            raise ValueError("a Tensor that was made of only a shape and a dtype has no values")
        if isinstance(source, Value):
            source = self._source = source.current()
        elif isinstance(source, Init) or source.stored.nbytes > _MAX_INLINE_BYTES:
            source = self._source = as_value(runtime.client, source)
        graph = _graph.running.get()
        if graph is None or not _graph.is_plain(source):
            return source
        return graph.input(source, self if self._serial < graph.first_serial else None)

    def _value(self) -> Value:
        """For a transform."""
        return as_value(runtime.client, self._operand())

    def _store(self, source: Source) -> None:
        graph = _graph.running.get()
        if graph is not None and self._serial < graph.first_serial:
            graph.assigned.setdefault(id(self), (self, self._source))
            if not isinstance(source, Declared) and _graph.is_plain(source):
                source = graph.input(source)
        self._set(source)

    @staticmethod
    def from_numpy(array: NDArray[Any]) -> Tensor:
        """Copies it, since the tensor lives on the server."""
        return Tensor(array)

    @property
    def dtype(self) -> mstype.Type:
        return mstype.as_dtype(self._source.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._source.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self.itemsize * math.prod(self.shape[i + 1 :]) for i in range(self.ndim))

    @property
    def has_init(self) -> bool:
        return isinstance(self._source, Init)

    def init_data(self) -> Tensor:
        return self

    def asnumpy(self) -> NDArray[Any]:
        """A copy. bfloat16 comes as float32."""
        if self._is_captured():
            _graph.forbid_replay()
        if self._host is not None:
            return self._host.numpy().copy()
        try:
            value = self._value()
            return value.client._call().download(value.resident("be read")).numpy()
        except errors.Error as error:
            raise translated(error) from None

    def numpy(self) -> NDArray[Any]:
        return self.asnumpy()

    def item(self, index: Any = None) -> Any:
        """Python's number, or with an index a scalar Tensor, as in MindSpore 2.2."""
        array = self.asnumpy()
        return array.item() if index is None else Tensor(array.item(index), self.dtype)

    def tolist(self) -> Any:
        return self.asnumpy().tolist()

    def copy(self) -> Tensor:
        return Tensor(self)

    def assign_value(self, value: Any) -> Tensor:
        """Makes this handle stand for `value`."""
        self._store(as_tensor(value)._shared_source())
        return self

    def __copy__(self) -> Tensor:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.asnumpy(), self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.asnumpy(), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy would otherwise call the method of that name, with its own arguments."""
        if function in (np.shape, np.ndim) and args:
            return getattr(self, function.__name__)
        args, kwargs = map_leaves(
            lambda x: x.asnumpy() if isinstance(x, Tensor) else x, (args, kwargs)
        )
        return function(*args, **kwargs)

    def _only_element(self) -> Any:
        if self.size != 1:
            raise ValueError(f"only a Tensor of one element is a number, got shape {self.shape}")
        return self.item()

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __complex__(self) -> complex:
        return complex(self._only_element())

    def __index__(self) -> int:
        if self.dtype.is_floating or self.dtype.is_complex or self.size != 1:
            raise TypeError(f"an index is one integer, got {self.dtype}{list(self.shape)}")
        return int(self)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a scalar Tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __str__(self) -> str:
        return repr(self) if isinstance(self._source, Declared) else str(self.asnumpy())

    def __format__(self, spec: str) -> str:
        return format(self._only_element(), spec) if spec else str(self)

    def __repr__(self) -> str:
        head = f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value="
        try:
            array = self.asnumpy()
        except (ValueError, RuntimeError):  # Such as a slice of a vmap.
            return f"{head} <unknown>)"
        spec = "g" if array.ndim == 0 else " .4e" if self.dtype is mstype.float16 else " .8e"
        text = np.array2string(
            array, 200, separator=", ", formatter={"float_kind": lambda x: format(x, spec)}
        )
        return head + ("\n" if array.ndim > 1 else " ") + text + ")"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"opserve lacks Tensor.{name}")

    # The files in `methods` define these.
    if TYPE_CHECKING:

        def astype(self, dtype: Any, copy: bool = True) -> Tensor: ...
        def __getitem__(self, index: Any) -> Tensor: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def _unary(self) -> Tensor: ...
        def _binary(self, other: Any) -> Tensor: ...

        __pos__ = __neg__ = __abs__ = __invert__ = _unary
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _binary
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _binary
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = _binary
        __eq__ = __ne__ = _binary  # type: ignore[assignment]


def as_tensor(value: Any, dtype: Any = None) -> Tensor:
    """Leaves a Tensor as it is, unless it must be cast."""
    if not isinstance(value, Tensor):
        return Tensor(value, dtype)
    return value if dtype is None else value.astype(dtype, copy=False)


def plain(value: Any) -> Any:
    """With Python's numbers and tuples in place of tensors, arrays and lists."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple | range) else value


def supported_dtype(dtype: Any) -> mstype.Type:
    """One of the server's."""
    found = mstype.as_dtype(dtype)
    if found.name not in DTYPES:
        raise unsupported(f"the dtype {found.name}")
    return found


def _from_host(data: Any, dtype: Any) -> Array:
    if isinstance(data, dict | set):
        raise TypeError(f"a Tensor is made of numbers or arrays, got {type(data).__name__}")
    array = np.array(data)
    if array.dtype.kind == "O":
        raise TypeError("a Tensor is made of numbers, in lists of equal lengths")
    wanted = mstype.as_dtype(array.dtype if dtype is None else dtype)
    if dtype is None and wanted is mstype.float64 and not isinstance(data, np.ndarray | np.generic):
        wanted = mstype.float32
    supported_dtype(array.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        return Array.of(array if wanted.is_complex else array.real, supported_dtype(wanted).name)


def _from_type(dtype: Any, shape: Any, init: Any) -> Source:
    if dtype is None:
        raise TypeError("a Tensor needs input_data, or else a dtype")
    name = (mstype.as_dtype(dtype) if init is None else supported_dtype(dtype)).name
    if shape is None:
        sizes: tuple[int, ...] = (-2,)
    else:
        given = [shape] if isinstance(shape, int) else shape
        sizes = tuple(-1 if size is None else operator.index(size) for size in given)
    if init is None:
        return Declared(name, sizes)
    if any(size < 0 for size in sizes):
        raise ValueError(f"a Tensor with an init needs all its sizes, got shape {shape}")
    if not hasattr(init, "_source"):
        raise TypeError(f"init must be an Initializer, got {init!r}")
    source: Source = init._source(sizes, name)
    return source
