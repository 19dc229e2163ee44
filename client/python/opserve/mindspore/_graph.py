"""Graph mode: an interpreter that defers ops, and runs them as one network.

It lies beneath every transform, so it records gradients and mapped ops like any other. Reading a
value runs what is pending, and recording then goes on. So Python runs once, and sees every shape.
"""

from __future__ import annotations

import contextlib
import contextvars
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from opserve import errors
from opserve._base_client import BaseClient
from opserve._interpreter import (
    EAGER,
    Concrete,
    Interpreter,
    Operand,
    Operation,
    Results,
    Value,
    as_value,
    based_on,
)
from opserve._ops import OpCall, infer
from opserve._session import Resident
from opserve._values import Array, Type
from opserve.mindspore._program import Node, Program, type_of

_MAX_NODES = 20_000  # Well below the server's limit.
_MAX_CONSTANT_BYTES = 1024

running: contextvars.ContextVar[Graph | None] = contextvars.ContextVar("graph", default=None)


class Deferred(Value):
    """A value of a graph. Once that has run, it stands for the result."""

    def __init__(self, graph: Graph, number: int, kind: Type) -> None:
        super().__init__(graph, graph.client, *kind)
        self.number = number
        self._outcome: Operand | BaseException | None = None

    def settle(self, outcome: Operand | BaseException) -> None:
        self._outcome = outcome
        self.interpreter = EAGER

    def current(self) -> Value:
        if self._outcome is None or isinstance(self._outcome, BaseException):
            return self
        self._outcome = as_value(self.client, self._outcome)
        return self._outcome

    def resident(self, action: str) -> Resident:
        if isinstance(self.interpreter, Graph):
            return self.interpreter.read(self).resident(action)
        if isinstance(self._outcome, BaseException):
            raise RuntimeError(f"the graph that was to make this tensor failed: {self._outcome}")
        return self.current().resident(action)


class Graph(Interpreter):
    def __init__(self, client: BaseClient, first_serial: int) -> None:
        """Tensors from `first_serial` on are those that the traced code made itself."""
        super().__init__()
        self.level = 0.5
        self.client = client
        self.first_serial = first_serial
        # False once Python has seen a value, since the ops that follow may depend on it.
        self.is_repeatable = True
        self._start()

    def _start(self) -> None:
        self._types: list[Type] = []
        self._nodes: list[Node] = []
        self._values: weakref.WeakValueDictionary[int, Deferred] = weakref.WeakValueDictionary()
        self._numbers: dict[tuple[int, int], int] = {}
        self.inputs: dict[int, Operand] = {}
        # Where another run would find an input: a Tensor of the caller's, or a stream of keys.
        self.origins: dict[int, Any] = {}
        # The caller's Tensors that were assigned to, with what they held before.
        self.assigned: dict[int, tuple[Any, Any]] = {}

    def input(self, operand: Operand, origin: Any = None) -> Deferred:
        key = id(operand), id(origin)
        if key not in self._numbers:
            self._numbers[key] = len(self._types)
            self._types.append(type_of(operand))
            self.inputs[self._numbers[key]] = operand
            if origin is not None:
                self.origins[self._numbers[key]] = origin
        return self._value(self._numbers[key])

    def _value(self, number: int) -> Deferred:
        value = self._values.get(number)
        if value is None:
            value = self._values[number] = Deferred(self, number, self._types[number])
        return value

    def alive(self) -> list[int]:
        """The values that Python still refers to."""
        return list(self._values)

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        if len(self._nodes) >= _MAX_NODES:
            self._break()
        types = infer(operation, operands).types if isinstance(operation, OpCall) else None
        if types is None or not isinstance(operation, OpCall):
            # A loaded network, or an op whose inputs' values decide a shape.
            self._break()
            return EAGER.apply(operation, operands)
        inputs = tuple(map(self._refer_to, operands))
        outputs = range(len(self._types), len(self._types) + len(types))
        self._types += types
        self._nodes.append(Node(operation, inputs, outputs))
        return Results([self._value(y) for y in outputs], None)

    def _refer_to(self, operand: Operand) -> int | Array:
        if isinstance(operand, Array) and operand.stored.nbytes <= _MAX_CONSTANT_BYTES:
            return operand
        if isinstance(operand, Deferred) and operand.interpreter is self:
            return operand.number
        if isinstance(operand, Deferred):
            operand.resident("be an input")
            operand = operand.current()
        return self.input(operand).number

    def read(self, value: Deferred) -> Value:
        self.is_repeatable = False
        if value.number in self.inputs:
            return as_value(self.client, self.inputs[value.number])
        self.flush()
        return value.current()

    def _break(self) -> None:
        self.is_repeatable = False
        self.flush()

    def flush(self) -> Program | None:
        """Computes each value that is still referred to."""
        values = dict(self._values)
        known, program = dict(self.inputs), None
        if outputs := sorted(values.keys() - known.keys()):
            program = Program(self.client, self._nodes, self._types, outputs)
            try:
                results = program.run([known[x] for x in program.inputs])
            except errors.Error as error:
                self.abandon(error)
                raise
            known.update(zip(outputs, results, strict=True))
        for number, value in values.items():
            value.settle(known[number])
        self._start()
        return program

    def abandon(self, error: BaseException) -> None:
        """Drops what is pending, assignments included."""
        self.is_repeatable = False
        cause = RuntimeError(str(error))  # The error itself would keep its frames alive.
        for number, value in list(self._values.items()):
            value.settle(self.inputs.get(number, cause))
        for tensor, earlier in self.assigned.values():
            tensor._set(earlier)
        self._start()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        token = running.set(self)
        try:
            with based_on(self):
                yield
        except BaseException as error:
            self.abandon(error)
            raise
        finally:
            running.reset(token)


def is_plain(operand: Operand) -> bool:
    """Whether neither a graph nor a transform follows it."""
    return isinstance(operand, Concrete) or not isinstance(operand, Value)


def forbid_replay() -> None:
    """For an effect of Python's that each call must have."""
    if (graph := running.get()) is not None:
        graph.is_repeatable = False
