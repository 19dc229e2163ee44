"""The interpreter of reverse-mode gradients. It keeps a tape, and the server has the rules."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opserve._interpreter import (
    Operand,
    Operation,
    Results,
    Transform,
    Value,
    Wrapper,
    apply,
    as_value,
    check_client,
)
from opserve._ops import OpCall, call, shape_of
from opserve._values import INEXACT, Array
from opserve.errors import invalid

# From the positions of some inputs, and the cotangents of some outputs by their positions, to a
# gradient for each of those inputs.
Pullback = Callable[[Sequence[int], dict[int, Operand]], Sequence[Value]]


class _Step:
    """A call on the tape. Only later steps and values refer to it, so it goes when they do."""

    __slots__ = ("inputs", "number", "pullback")

    def __init__(self, number: int, inputs: dict[int, _Output], pullback: Pullback | None) -> None:
        self.number = number
        self.inputs = inputs  # Those that the tape follows, by position.
        self.pullback = pullback  # A watched value has none.


class _Output(NamedTuple):
    step: _Step
    position: int


class Taped(Wrapper):
    """A value that a tape follows."""

    interpreter: Tape
    is_recorded = True

    def __init__(self, tape: Tape, inner: Value, origin: _Output) -> None:
        super().__init__(tape, inner, inner.shape)
        self.origin = origin

    def current(self) -> Value:
        return self if self.interpreter.is_running else self.inner.current()


class Tape(Transform):
    """Follows what comes from watched values, until it is finished.

    That is floats and complex numbers, and others only if they keep the dtype of a followed input.
    """

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()

    def watch(self, value: Value) -> Value:
        """What to use in its place, from now on."""
        if value.interpreter.level > self.level:
            raise invalid("a gradient cannot watch a value of a transform that began inside it")
        if value.interpreter is self:
            return value
        return self.record([], [value], None)[0]

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        if not isinstance(operation, OpCall):
            raise invalid(
                "a gradient cannot pass through a call of a Network; call the function that it "
                "came from, or give it stop_gradient of its inputs"
            )
        inner = [x.copy() if isinstance(x, Array) else self.unwrap(x) for x in operands]
        outputs, stats = apply(operation, inner)
        if operation.base == "StopGradient":
            return Results(outputs, stats)
        pullback = functools.partial(_pull_back, operation, inner)
        return Results(self.record(operands, outputs, pullback), stats)

    def record(
        self, operands: Sequence[Operand], outputs: Sequence[Value], pullback: Pullback | None
    ) -> list[Value]:
        """Follows `outputs`, which are values of the interpreters below."""
        inputs = {i: origin for i, x in enumerate(operands) if (origin := self._origin(x))}
        step = _Step(next(self._numbers), inputs, pullback)
        kept = {x.dtype for x in ([operands[i] for i in inputs] if operands else outputs)}
        return [
            Taped(self, y, _Output(step, i)) if y.dtype in INEXACT or y.dtype in kept else y
            for i, y in enumerate(outputs)
        ]

    def gradients(
        self,
        outputs: Sequence[Value],
        cotangents: Sequence[Operand | None],
        sources: Sequence[Value],
    ) -> list[Value]:
        """One for each of `sources`, which the tape follows. A cotangent of None is all ones."""
        sums: dict[_Step, dict[int, Operand]] = {}

        def add(output: _Output, term: Operand) -> None:
            terms = sums.setdefault(output.step, {})
            if output.position in terms:
                plus = "onnx.Or" if term.dtype == "bool" else "Add"
                term = call(outputs[0].client, plus, terms[output.position], term)
            terms[output.position] = term

        wanted = {origin.step for x in sources if (origin := self._origin(x))}
        steps = _between(wanted, [origin.step for y in outputs if (origin := self._origin(y))])
        for y, cotangent in zip(outputs, cotangents, strict=True):
            if (origin := self._origin(y)) and origin.step in steps:
                add(origin, _ones(y) if cotangent is None else _checked(cotangent, y))
        for step in reversed(steps):
            wrt = [i for i, origin in step.inputs.items() if origin.step in steps]
            if step.pullback is None or step not in sums or not wrt:
                continue
            given = sums[step] if step in wanted else sums.pop(step)
            for position, gradient in zip(wrt, step.pullback(wrt, given), strict=True):
                add(step.inputs[position], gradient)

        def gradient_of(source: Value) -> Value:
            origin = self._origin(source)
            if origin is None or origin.position not in sums.get(origin.step, ()):
                return zeros_like(source)
            return as_value(source.client, sums[origin.step][origin.position])

        return [gradient_of(source) for source in sources]

    def _origin(self, x: Operand) -> _Output | None:
        return x.origin if isinstance(x, Taped) and x.interpreter is self else None


def zeros_like(value: Value) -> Value:
    return _full_like(value, 0)


def ones_like(value: Value) -> Value:
    return _full_like(value, 1)


def _full_like(value: Value, number: int) -> Value:
    return call(value.client, "onnx.Expand", Array.of(number, value.dtype), shape_of(value))


def _ones(value: Value) -> Operand:
    """The usual one, of a loss, needs no op."""
    if value.is_static and all(size == 1 for size in value.shape):
        return Array.of(np.ones(value.shape), value.dtype)
    return ones_like(value)


def _checked(cotangent: Operand, output: Value) -> Operand:
    check_client(output.client, [cotangent])
    if (cotangent.dtype, cotangent.shape) != (output.dtype, output.shape):
        raise invalid(
            f"an output {output.dtype}{list(output.shape)} needs a cotangent of its own type, got "
            f"{cotangent.dtype}{list(cotangent.shape)}",
            "SHAPE_MISMATCH" if cotangent.dtype == output.dtype else "DTYPE_MISMATCH",
        )
    return cotangent


def _between(sources: set[_Step], ends: Sequence[_Step]) -> dict[_Step, None]:
    """The steps on a path from one of `sources` to one of `ends`, in their order of running."""
    reached, unvisited = set(ends), list(ends)
    while unvisited:
        earlier = {origin.step for origin in unvisited.pop().inputs.values()} - reached
        reached |= earlier
        unvisited += earlier
    steps: dict[_Step, None] = {}
    for step in sorted(reached, key=lambda step: step.number):
        if step in sources or any(origin.step in steps for origin in step.inputs.values()):
            steps[step] = None
    return steps


def _pull_back(
    op: OpCall, operands: Sequence[Operand], wrt: Sequence[int], cotangents: dict[int, Operand]
) -> Sequence[Value]:
    of = sorted(cotangents)
    inputs = [*operands, *(cotangents[position] for position in of)]
    return apply(
        op.vjp(of, wrt), [x.current() if isinstance(x, Value) else x for x in inputs]
    ).values
