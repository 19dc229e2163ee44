"""The stack of interpreters through which every op and every call of a network passes.

The eager interpreter is at the bottom, and runs operations on the server. Each running transform,
a trace, a vmap or a tape, is an interpreter above those that began before it. It wraps its
function's arguments in values of its own. An operation goes to the highest interpreter that owns
one of its operands, which unwraps them, calls `apply` again for those below, and wraps the results.

The stack is implied by the values, so threads share no state and a function may close over any
tensor. A new transform subclasses `Transform` and `Wrapper`, and changes nothing here.
"""

from __future__ import annotations

import abc
import contextlib
import contextvars
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from opserve import messages
from opserve._base_client import BaseClient
from opserve._call import Encodable
from opserve._pipeline import Pending
from opserve._session import Resident
from opserve._values import Array, DType, Init, Shape
from opserve.errors import invalid

_levels = itertools.count()

# Of the run that made a value: at hand, or still to come.
Stats = messages.RunStats | Pending | None


class Operation(abc.ABC):
    """An op with its attributes, or a network. It is immutable."""

    client: BaseClient

    @abc.abstractmethod
    def run(self, inputs: Sequence[Encodable]) -> tuple[list[Resident], Stats]:
        """Leaves the outputs on the server."""


class Value:
    """What a `Tensor` stands for in one interpreter. It is immutable."""

    # Whether a trace or a tape follows it, and so must see each op that uses it.
    is_recorded = False
    # Whether it has this shape in every run of the trace around it.
    is_static = True

    def __init__(
        self, interpreter: Interpreter, client: BaseClient, dtype: DType, shape: Shape
    ) -> None:
        self.interpreter = interpreter
        self.client = client
        self.dtype = dtype
        self.shape = shape

    def resident(self, action: str) -> Resident:
        """For a use that no transform can follow. `action`, such as "be read", is for the error."""
        raise NotImplementedError  # An abstract base class would slow every isinstance.

    def current(self) -> Value:
        """Itself, or what takes its place once its transform has returned."""
        return self

    def static_rank(self) -> int:
        """For the user's code. It fails where another run could have another rank."""
        return len(self.shape)

    def static_shape(self) -> Shape:
        """For the user's code. It fails where another run could have another shape."""
        return self.shape


Operand = Value | Array | Init

_Operand = TypeVar("_Operand", bound=Operand)
_Transform = TypeVar("_Transform", bound="Transform")


class Results(NamedTuple):
    values: Sequence[Value]
    stats: Stats


class Interpreter(abc.ABC):
    def __init__(self) -> None:
        self.level: float = next(_levels)

    @abc.abstractmethod
    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        """No operand belongs to a higher interpreter."""


class Transform(Interpreter):
    """The interpreter of one call of a transformed function. Leaving its block finishes it."""

    def __init__(self) -> None:
        super().__init__()
        self.is_running = True

    def __enter__(self: _Transform) -> _Transform:
        return self

    def __exit__(self, *exception: object) -> None:
        self.finish()

    def finish(self) -> None:
        self.is_running = False

    def unwrap(self, x: _Operand) -> _Operand | Value:
        """For the interpreters below."""
        return x.inner if isinstance(x, Wrapper) and x.interpreter is self else x


class Wrapper(Value):
    """A transform's view of a value of an interpreter below it, less any leading axes."""

    def __init__(self, transform: Transform, inner: Value, shape: Shape) -> None:
        super().__init__(transform, inner.client, inner.dtype, shape)
        self.inner = inner
        self.is_recorded = self.is_recorded or inner.is_recorded
        self.is_static = inner.is_static

    def resident(self, action: str) -> Resident:
        return self.inner.resident(action)

    def static_rank(self) -> int:
        self.inner.static_rank()
        return len(self.shape)

    def static_shape(self) -> Shape:
        self.inner.static_shape()
        return self.shape


class _Eager(Interpreter):
    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        outputs, stats = operation.run([encodable(x, "be an input") for x in operands])
        return Results([Concrete(operation.client, y) for y in outputs], stats)


EAGER = _Eager()
_BOTTOM: contextvars.ContextVar[Interpreter] = contextvars.ContextVar("bottom", default=EAGER)


@contextlib.contextmanager
def based_on(interpreter: Interpreter) -> Iterator[None]:
    """In this thread's block, `interpreter` gets all operations that no higher one owns."""
    token = _BOTTOM.set(interpreter)
    try:
        yield
    finally:
        _BOTTOM.reset(token)


class Concrete(Value):
    """The eager interpreter's value: a tensor on the server."""

    def __init__(self, client: BaseClient, resident: Resident) -> None:
        super().__init__(EAGER, client, resident.dtype, resident.shape)
        self._resident = resident

    def resident(self, action: str) -> Resident:
        return self._resident


def apply(operation: Operation, operands: Sequence[Operand]) -> Results:
    check_client(operation.client, operands)
    highest = _BOTTOM.get()
    for x in operands:
        if isinstance(x, Value) and x.interpreter.level > highest.level:
            highest = x.interpreter
    return highest.apply(operation, operands)


def check_client(client: BaseClient, operands: Sequence[Operand]) -> None:
    for x in operands:
        if isinstance(x, Value) and x.client is not client:
            raise invalid("a tensor belongs to another client; copy it with client.tensor")


def encodable(operand: Operand, action: str) -> Encodable:
    return operand.resident(action) if isinstance(operand, Value) else operand


def as_value(client: BaseClient, operand: Operand) -> Value:
    """Uploads what is not on the server yet."""
    if isinstance(operand, Value):
        return operand
    return Concrete(client, client._call().upload(operand))
