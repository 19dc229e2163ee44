"""The stack of interpreters through which every op and every call of a network passes.

The eager interpreter is at the bottom, and runs operations on the server. Each running transform,
such as a trace or a vmap, is an interpreter above those that began before it. It wraps its
function's arguments in values of its own. An operation goes to the highest interpreter that owns
one of its operands, which unwraps them, calls `apply` again for those below, and wraps the results.

The stack is implied by the values, so threads share no state and a function may close over any
tensor. A new transform subclasses `Interpreter` and `Value`, and changes nothing here.
"""

from __future__ import annotations

import abc
import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from opserve import messages
from opserve._base_client import BaseClient
from opserve._call import Call, Encodable
from opserve._session import Resident
from opserve._values import Array, DType, Init, Shape
from opserve.errors import invalid

_levels = itertools.count()


@dataclasses.dataclass(frozen=True)
class Operation(abc.ABC):
    """An op with its attributes, or a network."""

    client: BaseClient
    # The positions of the inputs over whose first axis the server is to map it.
    mapped: frozenset[int] = dataclasses.field(default=frozenset(), kw_only=True)

    @abc.abstractmethod
    def send(
        self, call: Call, inputs: Sequence[Encodable]
    ) -> messages.RunOpResponse | messages.RunNetworkResponse:
        """Runs it, and leaves the outputs on the server."""

    def _vmap(self, input_count: int, output_count: int) -> messages.Vmap | None:
        if not self.mapped:
            return None
        axes = messages.Vmap(out_axes=[0] * output_count)
        axes.in_axes.extend([0 if i in self.mapped else None for i in range(input_count)])
        return axes


class Value(abc.ABC):
    """What a `Tensor` stands for in one interpreter. It is immutable."""

    def __init__(
        self, interpreter: Interpreter, client: BaseClient, dtype: DType, shape: Shape
    ) -> None:
        self.interpreter = interpreter
        self.client = client
        self.dtype = dtype
        self.shape = shape

    @abc.abstractmethod
    def resident(self, action: str) -> Resident:
        """For a use that no transform can follow. `action`, such as "be read", is for the error."""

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


class Results(NamedTuple):
    values: Sequence[Value]
    stats: messages.RunStats


class Interpreter(abc.ABC):
    accepts_mapped_operations = True

    def __init__(self) -> None:
        self.level = next(_levels)

    @abc.abstractmethod
    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        """No operand belongs to a higher interpreter."""


class _Eager(Interpreter):
    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        call = operation.client._call()
        response = operation.send(call, [encodable(x, "be an input") for x in operands])
        outputs = [Concrete(operation.client, y) for y in call.adopt(response.outputs)]
        return Results(outputs, response.stats)


_EAGER = _Eager()


class Concrete(Value):
    """The eager interpreter's value: a tensor on the server."""

    def __init__(self, client: BaseClient, resident: Resident) -> None:
        super().__init__(_EAGER, client, resident.dtype, resident.shape)
        self._resident = resident

    def resident(self, action: str) -> Resident:
        return self._resident


def apply(operation: Operation, operands: Sequence[Operand]) -> Results:
    check_client(operation.client, operands)
    owners = (x.interpreter for x in operands if isinstance(x, Value))
    return max(owners, key=lambda owner: owner.level, default=_EAGER).apply(operation, operands)


def check_client(client: BaseClient, operands: Sequence[Operand]) -> None:
    if any(isinstance(x, Value) and x.client is not client for x in operands):
        raise invalid("a tensor belongs to another client; copy it with client.tensor")


def encodable(operand: Operand, action: str) -> Encodable:
    return operand.resident(action) if isinstance(operand, Value) else operand


def as_value(client: BaseClient, operand: Operand) -> Value:
    """Uploads what is not on the server yet."""
    if isinstance(operand, Value):
        return operand
    return Concrete(client, client._call().upload(operand))
