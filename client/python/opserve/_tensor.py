"""Remote tensors and their operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opserve import messages
from opserve._base_client import BaseClient
from opserve._interpreter import Operand, Results, Stats, Value, as_value
from opserve._ops import apply_op, look_up, unpack_variadic
from opserve._pipeline import Pending
from opserve._structure import leaves
from opserve._values import INEXACT, Array, DType, Init, Shape, array_beside, is_plain_python

_END = 2**63 - 1  # Beyond any axis, for a slice with an open end.


_OTHER_OPERANDS = (int, float, complex, np.ndarray, np.generic, list, tuple, Init)


def _is_operand(value: object) -> bool:
    return isinstance(value, (Tensor, _OTHER_OPERANDS))


def _binary(op: str, *, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        if not _is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        return self._op(op, *((other, self) if reflected else (self, other)))

    return method


class Tensor:
    """An immutable tensor on the server, which frees it once Python has collected this.

    Under `vmap` it stands for one slice, and under `Client.trace` for any input of the network.
    """

    __array_priority__ = 100  # So that `array + tensor` runs on the server too.

    def __init__(self, value: Value, stats: Stats = None) -> None:
        self._stats = stats
        self._wrapped = value

    @property
    def _value(self) -> Value:
        self._wrapped = self._wrapped.current()
        return self._wrapped

    @property
    def stats(self) -> messages.RunStats | None:
        """Of the run that made it, if one did. It waits for that run."""
        if isinstance(pending := self._stats, Pending):
            if not pending.is_answered or pending.error is not None:
                self._wrapped.client._call().wait_for(pending)
            return messages.RunStats.FromString(pending.stats)
        return pending

    @property
    def client(self) -> Any:
        """The `Client` that it belongs to."""
        return self._wrapped.client

    @property
    def dtype(self) -> DType:
        return self._wrapped.dtype

    @property
    def ndim(self) -> int:
        return self._value.static_rank()

    @property
    def shape(self) -> Shape:
        return self._value.static_shape()

    def numpy(self) -> NDArray[Any]:
        """Downloads a copy. bfloat16 comes as float32, which holds it exactly."""
        value = self._value
        return value.client._call().download(value.resident("be read")).numpy()

    def item(self) -> Any:
        return self.numpy().item()

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self._op("Cast", self, dtype=DType(dtype))

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return self._op("Reshape", self, shape=shape[0] if np.ndim(shape) == 2 else shape)

    @property
    def T(self) -> Tensor:
        return self._op("onnx.Transpose", self)

    def _op(self, name: str, *inputs: Any, **attrs: Any) -> Tensor:
        """Calls an op of one output on this tensor's client."""
        return call_op(self._wrapped.client, name, inputs, attrs)[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a remote tensor cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<opserve.Tensor {self.dtype}{list(self._wrapped.shape)}>"

    # A copy of the handle would free the tensor twice.
    def __deepcopy__(self, memo: object) -> Tensor:
        return self

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's basic indexing: integers, slices, None and one Ellipsis."""
        result, axis = self, 0
        for index in _spelt_out(key if isinstance(key, tuple) else (key,), self.ndim):
            if isinstance(index, int):
                result = result._pick(axis, index)
            elif index is None:
                result, axis = self._op("onnx.Unsqueeze", result, [axis]), axis + 1
            else:
                result, axis = result._slice(axis, index), axis + 1
        return result

    def _pick(self, axis: int, index: int) -> Tensor:
        size = self._wrapped.shape[axis]
        if not -size <= index < size:
            raise IndexError(f"index {index} is outside an axis of size {size}")
        return self._op("onnx.Gather", self, index, axis=axis)

    def _slice(self, axis: int, part: slice) -> Tensor:
        start, stop, step = (
            None if bound is None else max(-_END, min(operator.index(bound), _END))
            for bound in (part.start, part.stop, part.step)
        )
        if start is None and stop is None and step in (None, 1):
            return self
        if step is not None and step < 0:
            # Going backwards, ONNX moves a start before the axis onto it, and Python does not.
            start, stop = (None if bound is None else ~bound for bound in (start, stop))
            flipped = self._op("onnx.Slice", self, [-1], [-_END], [axis], [-1])
            return flipped._slice(axis, slice(start, stop, -step))
        stop, step = _END if stop is None else stop, 1 if step is None else step
        return self._op("onnx.Slice", self, [start or 0], [stop], [axis], [step])

    def __truediv__(self, other: Any) -> Tensor:
        return self._divide(self, other) if _is_operand(other) else NotImplemented

    def __rtruediv__(self, other: Any) -> Tensor:
        return self._divide(other, self) if _is_operand(other) else NotImplemented

    def _divide(self, *pair: Any) -> Tensor:
        """Div truncates integers, and Python's `/` does not."""
        dtypes = (x.dtype if isinstance(x, Tensor | Init) else np.asarray(x).dtype for x in pair)
        if not any(DType(dtype) in INEXACT for dtype in dtypes):
            pair = tuple(as_tensor(self._wrapped.client, x, "float64") for x in pair)
        return self._op("Div", *pair)

    def __neg__(self) -> Tensor:
        return self._op("Neg", self)

    def __abs__(self) -> Tensor:
        return self._op("Abs", self)

    def __invert__(self) -> Tensor:
        return self._op("onnx.Not", self)

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return ~(self == other) if _is_operand(other) else NotImplemented

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __matmul__, __rmatmul__ = _binary("onnx.MatMul"), _binary("onnx.MatMul", reflected=True)
    __and__ = __rand__ = _binary("onnx.And")
    __or__ = __ror__ = _binary("onnx.Or")
    __xor__ = __rxor__ = _binary("onnx.Xor")
    __lt__, __le__ = _binary("onnx.Less"), _binary("onnx.LessOrEqual")
    __gt__, __ge__ = _binary("onnx.Greater"), _binary("onnx.GreaterOrEqual")
    __eq__ = _binary("onnx.Equal")  # type: ignore[assignment]
    __hash__ = object.__hash__


def call_op(
    client: BaseClient,
    name: str,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    output_count: int = 0,
) -> list[Tensor]:
    info = look_up(client._catalogue, name)
    values = [x._value if isinstance(x, Tensor) else x for x in unpack_variadic(info, inputs)]
    return tensors_of(apply_op(client, info, values, attrs, output_count))


def tensors_of(results: Results) -> list[Tensor]:
    return [Tensor(value, results.stats) for value in results.values]


def as_tensor(client: BaseClient, value: Any, dtype: DTypeLike | None = None) -> Tensor:
    """What `Client.tensor` does."""
    if isinstance(value, Tensor):
        is_own = value.client is client
        tensor = value if is_own else as_tensor(client, value.numpy(), value.dtype)
    else:
        operand = value if isinstance(value, Array | Init) else Array.of(value, dtype)
        tensor = Tensor(as_value(client, operand))
    return tensor if dtype is None or DType(dtype) == tensor.dtype else tensor.astype(dtype)


def as_operand(value: Any, beside: str) -> Operand:
    """Uploads nothing. Python's numbers take the dtype `beside`, if it is of their kind."""
    if isinstance(value, Tensor):
        return value._value
    if isinstance(value, Init):
        return value
    return array_beside(value, beside) if is_plain_python(value) else Array.of(value)


def client_of(function: object, arguments: Any) -> BaseClient | None:
    """That of the first tensor in a structure, or else of a function that is an op or a network."""
    for x in arguments:
        for leaf in (x,) if isinstance(x, Tensor) else leaves(x):
            if isinstance(leaf, Tensor):
                return leaf._wrapped.client
    while function is not None:
        client: BaseClient | None = getattr(function, "client", None)
        if client is not None:
            return client
        function = getattr(function, "__wrapped__", None)
    return None


def _spelt_out(key: tuple[Any, ...], rank: int) -> Iterator[int | slice | None]:
    """Gives slices in place of the Ellipsis."""
    ellipses = sum(index is Ellipsis for index in key)
    spare = rank - (sum(index is not None for index in key) - ellipses)
    if ellipses > 1:
        raise IndexError("an index can have only one Ellipsis")
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of rank {rank}")
    for index in key:
        if index is Ellipsis:
            yield from [slice(None)] * spare
        elif index is None or isinstance(index, slice):
            yield index
        elif isinstance(index, int | np.integer) and not isinstance(index, bool):
            yield operator.index(index)
        else:
            raise IndexError(
                f"an index is an integer, a slice, None or ..., got {type(index).__name__}; "
                "Gather takes a tensor of indices"
            )
