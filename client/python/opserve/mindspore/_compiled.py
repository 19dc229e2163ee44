"""Calls a function in graph mode, and repeats such a call without running Python again."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from opserve import errors
from opserve._interpreter import Operand
from opserve._structure import leaves, map_leaves
from opserve.mindspore import _graph
from opserve.mindspore._dispatch import float_dtype
from opserve.mindspore._errors import translated
from opserve.mindspore._graph import Deferred, Graph
from opserve.mindspore._program import Program, type_of
from opserve.mindspore._runtime import runtime
from opserve.mindspore.common import dtype as mstype
from opserve.mindspore.common.parameter import Parameter
from opserve.mindspore.common.seed import KeyStream
from opserve.mindspore.common.tensor import Tensor, next_serial

_MAX_REPLAYS = 16  # For each function.
_CONSTANTS = (bool, int, float, str, type(None), mstype.Type)

_is_transforming = contextvars.ContextVar("is_transforming", default=False)


@contextlib.contextmanager
def transforming() -> Iterator[None]:
    """Around the function of a gradient or a vmap, which must see every op of a call within it."""
    token = _is_transforming.set(True)
    try:
        yield
    finally:
        _is_transforming.reset(token)


class Compiler:
    """Keeps one function's replays, by the types of its tensors and the values of the rest."""

    def __init__(self) -> None:
        self._replays: dict[Hashable, _Replay] = {}
        self._epoch = runtime.epoch

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, ()

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if _graph.running.get() is not None:
            return function(*args, **kwargs)
        try:
            return self._call(function, (tuple(args), dict(kwargs)))
        except errors.Error as error:
            raise translated(error) from None

    def _call(self, function: Callable[..., Any], arguments: Any) -> Any:
        if self._epoch != runtime.epoch:
            self._replays, self._epoch = {}, runtime.epoch
        signature = None if _is_transforming.get() else _signature((arguments, float_dtype.get()))
        given = [x for x in leaves(arguments) if _is_argument(x)]
        replay = self._replays.get(signature)
        if replay is not None and replay.fits():
            return replay.run(given)

        # Handles of their own tell the arguments from equal tensors that the function captures.
        handles = [x._handle() for x in given]
        before = [x._source for x in handles]
        unused = iter(handles)
        args, kwargs = map_leaves(lambda x: next(unused) if _is_argument(x) else x, arguments)
        result, replay = _record(lambda: function(*args, **kwargs), handles)
        for tensor, handle, earlier in zip(given, handles, before, strict=True):
            if handle._source is not earlier:
                tensor._set(handle._source)
        if replay is not None and signature is not None and self._epoch == runtime.epoch:
            if len(self._replays) >= _MAX_REPLAYS:
                del self._replays[next(iter(self._replays))]
            self._replays[signature] = replay
        return result


def _is_argument(value: object) -> bool:
    """A Parameter goes by its identity, as if it were captured."""
    return isinstance(value, Tensor) and not isinstance(value, Parameter)


def _signature(value: Any) -> Hashable | None:
    """None if a part of it could change unseen."""
    if isinstance(value, list | tuple | dict):
        parts = tuple(map(_signature, value.items() if isinstance(value, dict) else value))
        return None if None in parts else (type(value), parts)
    if _is_argument(value):
        return value.dtype, value.shape
    if isinstance(value, _CONSTANTS):
        return type(value), repr(value)
    if isinstance(value, Parameter) or getattr(type(value), "_reports_changes", False):
        return _Same(value)
    return None


class _Same:
    """Compares by identity."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value


def _record(call: Callable[[], Any], arguments: Sequence[Tensor]) -> tuple[Any, _Replay | None]:
    graph = Graph(runtime.client, next_serial())
    with graph.recording():
        # New handles also shed the transforms that have returned, and with them their tapes.
        result = map_leaves(lambda y: Tensor(y) if isinstance(y, Tensor) else y, call())
        for tensor, _ in list(graph.assigned.values()):
            tensor._shared_source()
        replay = _Replay.of(graph, arguments, result)
        program = graph.flush()
    if replay is not None:
        replay.program = program
    return result, replay


class _Number(int):
    """Of one of a graph's values."""


class _Replay:
    """A place is a captured Tensor, or the position of an argument."""

    def __init__(
        self, graph: Graph, arguments: Sequence[Tensor], result: Any, assigned: Any
    ) -> None:
        positions = {id(x): position for position, x in enumerate(arguments)}
        self.program: Program | None = None
        self._result = result
        self._assigned = [(positions.get(id(x), x), number) for x, number in assigned]
        self._constants = {n: x for n, x in graph.inputs.items() if n not in graph.origins}
        self._origins = {n: positions.get(id(x), x) for n, x in graph.origins.items()}
        self._captured = [
            (x, type_of(graph.inputs[n])) for n, x in self._origins.items() if isinstance(x, Tensor)
        ]

    @staticmethod
    def of(graph: Graph, arguments: Sequence[Tensor], result: Any) -> _Replay | None:
        def number_of(y: Any) -> Any:
            value = y._operand() if isinstance(y, Tensor) else None
            return _Number(value.number) if isinstance(value, Deferred) else y

        if not graph.is_repeatable:
            return None
        template = map_leaves(number_of, result)
        assigned = [(x, number_of(x)) for x, _ in graph.assigned.values()]
        kept = leaves(template) + [number for _, number in assigned]
        numbers = {y for y in kept if isinstance(y, _Number)}
        # Any other value has gone where a replay would not put it, as into a list of the caller's.
        if all(isinstance(y, _CONSTANTS) for y in kept) and all(
            y in numbers or y in graph.inputs for y in graph.alive()
        ):
            return _Replay(graph, arguments, template, assigned)
        return None

    def fits(self) -> bool:
        return all((x.dtype.name, x.shape) == kind for x, kind in self._captured)

    def run(self, arguments: Sequence[Tensor]) -> Any:
        def tensor_at(place: int | Tensor) -> Tensor:
            return arguments[place] if isinstance(place, int) else place

        values: dict[int, Operand] = dict(self._constants)
        for number, origin in self._origins.items():
            is_key = isinstance(origin, KeyStream)
            values[number] = origin.next_key() if is_key else tensor_at(origin)._operand()
        if self.program is not None:
            results = self.program.run([values[x] for x in self.program.inputs])
            values.update(zip(self.program.outputs, results, strict=True))
        for place, number in self._assigned:
            tensor_at(place)._set(values[number])
        return map_leaves(
            lambda y: Tensor._of(values[y]) if isinstance(y, _Number) else y, self._result
        )
