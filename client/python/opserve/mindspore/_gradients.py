"""Differentiates a function of MindSpore's tensors, and of the Parameters that it captures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import opserve
from opserve._grad import Tape
from opserve._interpreter import Operand, Value
from opserve._structure import leaves, map_leaves
from opserve.mindspore import _graph
from opserve.mindspore._compiled import transforming
from opserve.mindspore._dispatch import op
from opserve.mindspore.common.parameter import Parameter
from opserve.mindspore.common.tensor import Tensor, as_tensor


def tensors_in(structure: Any) -> list[Tensor]:
    return [x for x in leaves(structure) if isinstance(x, Tensor)]


def map_tensors(function: Callable[[Tensor], Any], structure: Any) -> Any:
    return map_leaves(lambda x: function(x) if isinstance(x, Tensor) else x, structure)


@contextlib.contextmanager
def standing_for(tensors: Sequence[Tensor], values: Sequence[Value]) -> Iterator[None]:
    """Within the block. A tensor that is assigned to there keeps its new value."""
    earlier = [(x._source, x._host) for x in tensors]
    for x, value in zip(tensors, values, strict=True):
        x._set(value)
    try:
        yield
    finally:
        for x, value, state in reversed(list(zip(tensors, values, earlier, strict=True))):
            if x._source is value:
                x._source, x._host = state


class Linearized:
    """One call of `function`, whose gradients can then be had for any cotangents.

    With `has_aux`, only the first of its results counts.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        positions: Sequence[int],
        weights: Sequence[Tensor] = (),
        has_aux: bool = False,
    ) -> None:
        args = list(args)
        handles: list[tuple[Tensor, Tensor, Value]] = []

        def watched(x: Tensor) -> Tensor:
            handle, value = x._handle(), self._tape.watch(x._value())
            handle._source = value
            if x._is_captured():
                handle._host = None  # Reading it must not go unseen by the graph.
            handles.append((x, handle, value))
            return handle

        with Tape() as self._tape, transforming():
            # A tied weight may be listed twice.
            values = {id(x): self._tape.watch(x._value()) for x in weights}
            self._weights = [values[id(x)] for x in weights]
            followed = [x for x in weights if not _is_frozen(x)]
            with standing_for(followed, [values[id(x)] for x in followed]):
                for position in dict.fromkeys(positions):
                    args[position] = map_tensors(watched, args[position])
                self._inputs = [map_tensors(Tensor._value, args[i]) for i in positions]
                # With handles of its own, since it may return a Parameter.
                self.result = map_tensors(Tensor, function(*args, **kwargs))
                if has_aux and (not isinstance(self.result, tuple) or len(self.result) < 2):
                    raise ValueError("with has_aux, the function must return more than one result")
                self.differentiated = self.result[0] if has_aux else self.result
                self._outputs = [y._value() for y in tensors_in(self.differentiated)]
        for x, handle, value in handles:
            if handle._source is not value:
                x.assign_value(handle)

    def gradients(self, sens: Any = None) -> tuple[tuple[Any, ...], tuple[Tensor, ...]]:
        """Of the inputs at the positions, and of the weights. By default the cotangents are 1."""
        inputs = [x for x in leaves(self._inputs) if isinstance(x, Value)]
        found = self._tape.gradients(self._outputs, self._cotangents(sens), inputs + self._weights)
        rest = map(Tensor._of, found)
        of_inputs = map_leaves(lambda x: next(rest) if isinstance(x, Value) else (), self._inputs)
        return tuple(of_inputs), tuple(rest)

    def _cotangents(self, sens: Any) -> list[Operand | None]:
        if sens is None:
            return [None] * len(self._outputs)
        given, results = leaves(sens), leaves(self.differentiated)
        if len(given) == len(results):
            given = [dy for dy, y in zip(given, results, strict=True) if isinstance(y, Tensor)]
        if len(given) != len(self._outputs):
            raise ValueError(f"sens needs a Tensor for each of {len(results)} results, got {sens}")
        return [_fitted(dy, y)._operand() for dy, y in zip(given, self._outputs, strict=True)]


def _is_frozen(weight: Tensor) -> bool:
    """Its gradient is then zero. As in MindSpore, a graph differentiates all that is listed."""
    is_eager = _graph.running.get() is None
    return is_eager and isinstance(weight, Parameter) and not weight.requires_grad


def _fitted(cotangent: Any, output: Value) -> Tensor:
    """MindSpore's backward ops cast and broadcast it."""
    dy = as_tensor(cotangent, str(output.dtype))
    if dy.shape != output.shape:
        is_one = dy.size == 1
        dy = op("onnx.Expand", op("Reshape", dy, shape=()) if is_one else dy, output.shape)
    if dy.shape != output.shape:
        raise ValueError(f"sens has shape {cotangent.shape}, but its result has {output.shape}")
    return dy


def with_bprop(forward: Callable[..., Any], bprop: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Calls `forward`, whose gradient is `bprop(*args, out, dout)`."""
    results: list[Any] = []
    assigned: list[Tensor] = []  # Among the arguments. Their new values follow the results.

    def filled(structure: Any, tensors: Sequence[opserve.Tensor]) -> Any:
        rest = iter(tensors)
        return map_tensors(lambda _: Tensor._of(next(rest)._value), structure)

    def inner_forward(*inputs: opserve.Tensor) -> tuple[opserve.Tensor, ...]:
        own = filled(args, inputs)
        handles = [
            (x, handle, handle._source) for x, handle in zip(given, tensors_in(own), strict=True)
        ]
        result = forward(*own)
        changed = [(x, handle) for x, handle, source in handles if handle._source is not source]
        results[:], assigned[:] = [map_tensors(_hollow, result)], [x for x, _ in changed]
        outputs = tensors_in(result) + [handle for _, handle in changed]
        return tuple(opserve.Tensor(y._value()) for y in outputs)

    def backward(inputs: Any, outputs: Any, cotangents: Any) -> list[opserve.Tensor | None]:
        out, dout = filled(results[0], outputs), filled(results[0], cotangents)
        found = bprop(*filled(args, inputs), out, dout)
        found = found if isinstance(found, tuple | list) else (found,)
        if len(found) != len(args):
            raise ValueError(f"bprop must give {len(args)} gradients, got {len(found)}")
        return [
            opserve.Tensor(as_tensor(dx, x.dtype)._value()) if dx is not None else None
            for arg, gradient in zip(args, found, strict=True)
            if tensors_in(arg)
            for x, dx in zip(leaves(arg), leaves(gradient), strict=True)
            if isinstance(x, Tensor)
        ]

    given = tensors_in(args)
    if not given:
        return forward(*args)
    outputs = opserve.custom_vjp(inner_forward, backward)(
        *(opserve.Tensor(x._value()) for x in given)
    )
    for x, value in zip(assigned, outputs[len(outputs) - len(assigned) :], strict=True):
        x.assign_value(Tensor._of(value._value))
    return filled(results[0], outputs)


def _hollow(tensor: Tensor) -> Tensor:
    """Marks a tensor's place in a structure, and holds no values."""
    return Tensor(dtype=tensor.dtype, shape=tensor.shape)
