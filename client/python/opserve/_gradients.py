"""Gradients of functions of tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from opserve._base_client import BaseClient
from opserve._grad import Tape, Taped, zeros_like
from opserve._interpreter import Operand, Value, as_value
from opserve._structure import leaves, map_leaves, with_leaves
from opserve._tensor import Tensor, as_operand, as_tensor, client_of
from opserve._values import FLOATS, INEXACT
from opserve._vmap import Map, Slices, vmap
from opserve.errors import invalid

Tensors = tuple[Tensor, ...]
Backward = Callable[[Tensors, Tensors, Tensors], Any]


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Calls `function` on `primals`, and gives its outputs and their pullback.

    The pullback takes cotangents in the outputs' structure, with None for zeros, and gives a tuple
    of gradients in the primals'. With `has_aux`, the function returns a pair, whose second part is
    not differentiated and comes third.
    """
    client = _client_of(function, primals)
    recording = _Recording(client, function, primals, has_aux)

    def pullback(cotangents: Any) -> Any:
        given = _matched(recording.results, cotangents)
        pairs = [(y, c) for y, c in zip(recording.outputs, given, strict=True) if c is not None]
        return recording.gradients(
            [y for y, _ in pairs], [as_operand(c, y.dtype) for y, c in pairs]
        )

    return (recording.results, pullback, *([recording.aux] if has_aux else []))


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Makes a function that gives the result of `function`, which is one float, and its gradient.

    That is by the positional argument `argnums`, or a tuple of them by several. An argument may be
    tuples, lists and dicts of tensors. With `has_aux`, the result is a pair of that float and
    anything else.
    """

    @functools.wraps(function, updated=())
    def differentiated(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        positions = _positions(argnums, len(arguments))

        def of_primals(*primals: Any) -> Any:
            given = dict(zip(positions, primals, strict=True))
            return function(*(given.get(i, x) for i, x in enumerate(arguments)), **keywords)

        client = _client_of(function, [arguments, keywords])
        recording = _Recording(client, of_primals, tuple(arguments[i] for i in positions), has_aux)
        y = recording.results
        if not isinstance(y, Tensor) or y.dtype not in FLOATS or math.prod(y._value.shape) != 1:
            raise invalid(f"a gradient needs a function that gives one float, got {y!r}; see vjp")
        gradients = recording.gradients(recording.outputs, [None])
        return (
            (y, recording.aux) if has_aux else y,
            gradients if isinstance(argnums, Sequence) else gradients[0],
        )

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `value_and_grad`, but gives only the gradient, and with `has_aux` the rest."""
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def differentiated(*arguments: Any, **keywords: Any) -> Any:
        value, gradient = both(*arguments, **keywords)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def stop_gradient(tensors: Any) -> Any:
    """The same values in the same structure, as constants to every gradient."""
    return map_leaves(lambda x: x._op("StopGradient", x) if isinstance(x, Tensor) else x, tensors)


def custom_vjp(forward: Callable[..., Any], backward: Backward) -> Callable[..., Any]:
    """A function of tensors that is `forward`, but has the gradients that `backward` gives.

    `forward` returns a tensor or a tuple of them. `backward(inputs, outputs, cotangents)` takes
    three tuples, and returns a gradient or None for each input. What they close over gets none.
    """

    @functools.wraps(forward, updated=())
    def function(*arguments: Any) -> Any:
        client = _client_of(forward, arguments)
        inputs = [as_tensor(client, x)._value for x in arguments]
        top = max(inputs, key=lambda x: x.interpreter.level)
        if isinstance(top, Taped):
            return _call_taped(top.interpreter, forward, backward, inputs)
        if isinstance(top, Slices) and any(x.is_recorded for x in inputs):
            return _call_mapped(top.interpreter, forward, backward, inputs)
        return forward(*map(Tensor, inputs))

    return function


class _Recording:
    """One call of a function under a tape."""

    def __init__(
        self, client: BaseClient, function: Callable[..., Any], primals: Any, has_aux: bool
    ) -> None:
        with Tape() as self._tape:
            self._sources = [self._tape.watch(_primal(client, x)) for x in leaves(primals)]
            self._structure = map_leaves(lambda _: None, primals)
            results = function(*with_leaves(primals, map(Tensor, self._sources)))
            if has_aux:
                if not isinstance(results, tuple | list) or len(results) != 2:
                    raise invalid(f"with has_aux, the function must return a pair, got {results!r}")
                results, self.aux = results
            if not all(isinstance(y, Tensor) for y in leaves(results)):
                raise invalid(f"a differentiated function must return tensors, got {results!r}")
            self.results = results
            self.outputs: list[Value] = [y._value for y in leaves(results)]
        # Otherwise they would keep the tape's steps, and all that those read.
        for y in leaves([results, self.aux] if has_aux else results):
            if isinstance(y, Tensor) and isinstance(y._wrapped, Taped):
                y._wrapped = y._wrapped.current()

    def gradients(self, outputs: Sequence[Value], cotangents: Sequence[Operand | None]) -> Any:
        gradients = self._tape.gradients(outputs, cotangents, self._sources)
        return with_leaves(self._structure, map(Tensor, gradients))


def _client_of(function: object, arguments: Any) -> BaseClient:
    client = client_of(function, arguments)
    if client is None:
        raise invalid("no argument is a Tensor, so a gradient has no client; use client.tensor")
    return client


def _primal(client: BaseClient, argument: Any) -> Value:
    value = as_tensor(client, argument)._value
    if value.dtype not in INEXACT:
        raise invalid(
            f"a gradient is by floats or complex numbers, got {value.dtype}", "DTYPE_MISMATCH"
        )
    return value


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    given = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    positions = [i % count for i in given if isinstance(i, int) and -count <= i < count]
    if len(set(positions)) != len(given):
        raise invalid(f"argnums must name distinct ones of the {count} arguments, got {argnums!r}")
    return positions


def _matched(results: Any, cotangents: Any) -> list[Any]:
    """The cotangent of each leaf of `results`."""
    if isinstance(results, Tensor):
        return [cotangents]
    if cotangents is None:
        return [None] * len(leaves(results))
    if isinstance(results, dict):
        if isinstance(cotangents, dict) and cotangents.keys() == results.keys():
            return [x for key in results for x in _matched(results[key], cotangents[key])]
    elif isinstance(cotangents, list | tuple) and len(cotangents) == len(results):
        return [x for pair in zip(results, cotangents, strict=True) for x in _matched(*pair)]
    raise invalid(f"the cotangents need the outputs' structure, {results!r}, got {cotangents!r}")


def _tuple_of(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _tensors(values: Sequence[Value]) -> Tensors:
    return tuple(Tensor(value.current()) for value in values)


def _all_gradients(
    backward: Backward, inputs: Tensors, outputs: Tensors, given: Tensors
) -> Tensors:
    """With zeros for None."""
    gradients = _tuple_of(backward(inputs, outputs, given))
    if len(gradients) != len(inputs):
        raise invalid(
            f"custom_vjp: backward must give {len(inputs)} gradients, got {len(gradients)}"
        )
    return tuple(
        Tensor(zeros_like(x._value)) if gradient is None else as_tensor(x.client, gradient, x.dtype)
        for x, gradient in zip(inputs, gradients, strict=True)
    )


def _call_taped(
    tape: Tape, forward: Callable[..., Any], backward: Backward, inputs: Sequence[Value]
) -> Any:
    inner = [tape.unwrap(x) for x in inputs]
    results = custom_vjp(forward, backward)(*map(Tensor, inner))
    outputs = [tape.unwrap(y._value) for y in leaves(results)]

    def pullback(wrt: Sequence[int], cotangents: dict[int, Operand]) -> list[Value]:
        given = [
            as_value(y.client, cotangents[i]) if i in cotangents else zeros_like(y)
            for i, y in enumerate(outputs)
        ]
        gradients = _all_gradients(backward, _tensors(inner), _tensors(outputs), _tensors(given))
        for i in wrt:
            if gradients[i]._value.shape != inner[i].shape:
                raise invalid(
                    f"custom_vjp: input {i} has the shape {list(inner[i].shape)}, but backward "
                    f"gave {gradients[i]!r} for it",
                    "SHAPE_MISMATCH",
                )
        return [gradients[i]._value for i in wrt]

    return with_leaves(results, map(Tensor, tape.record(inputs, outputs, pullback)))


def _call_mapped(
    mapping: Map, forward: Callable[..., Any], backward: Backward, inputs: Sequence[Value]
) -> Any:
    """Maps both functions, so that a tape around the map sees one call of them."""

    def mapped_backward(inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> Any:
        a, b = len(inputs), len(inputs) + len(outputs)
        of_slices = vmap(lambda *xs: _all_gradients(backward, xs[:a], xs[a:b], xs[b:]))
        return of_slices(*inputs, *outputs, *cotangents)

    stacks = [Tensor(mapping.stack_of(x)) for x in inputs]
    results = custom_vjp(vmap(forward), mapped_backward)(*stacks)
    if any(y._value.interpreter.level >= mapping.level for y in leaves(results)):
        raise invalid("custom_vjp: forward must take a vmap's slices as arguments", "INVALID_VMAP")
    return map_leaves(lambda y: Tensor(Slices(mapping, y._value)), results)
