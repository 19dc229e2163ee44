"""Gradients of functions and Cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opserve._structure import leaves
from opserve.mindspore._core import Tensor, op
from opserve.mindspore._gradients import Linearized, map_tensors, tensors_in, with_bprop
from opserve.mindspore.common.api import jit_in_graph_mode
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function.vmap_func import vmap

Function = Callable[..., Any]


class GradOperation:
    """Gives the gradient of the first input, of all inputs, of weights, or of both."""

    def __init__(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        for flag in (get_all, get_by_list, sens_param):
            if not isinstance(flag, bool):
                raise TypeError(f"GradOperation takes bools, got {flag!r}")
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Function, weights: Any = None) -> Function:
        if weights is None and self.get_by_list and isinstance(fn, Cell):
            weights = fn.trainable_params()

        def gradient(*args: Any, **kwargs: Any) -> Any:
            sens = None
            if self.sens_param:
                args, sens = (
                    (args, kwargs.pop("sens")) if "sens" in kwargs else (args[:-1], args[-1])
                )
            positions = [i for i, x in enumerate(args) if tensors_in(x)]
            if not self.get_all:
                positions = [] if self.get_by_list else positions[:1]
            listed = tensors_in(weights) if self.get_by_list else []
            of_inputs, found = Linearized(fn, args, kwargs, positions, listed).gradients(sens)
            of_weights = found[0] if isinstance(weights, Tensor) and found else found
            if self.get_by_list:
                return (of_inputs, of_weights) if self.get_all else of_weights
            return of_inputs if self.get_all or not of_inputs else of_inputs[0]

        return jit_in_graph_mode(gradient)


def value_and_grad(
    fn: Function,
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
) -> Function:
    if grad_position is None and weights is None:
        raise ValueError("grad_position and weights cannot both be None")
    positions = _positions(grad_position)
    listed = tensors_in(weights)

    def both(*args: Any, **kwargs: Any) -> Any:
        _check_positions(positions, args)
        wrt = [i for i in positions if tensors_in(args[i])]
        call = Linearized(fn, args, kwargs, wrt, listed, has_aux)
        of_inputs, of_weights = call.gradients()
        if return_ids:
            of_inputs = tuple(zip(wrt, of_inputs, strict=True))
            of_weights = tuple(zip((x.name for x in listed), of_weights, strict=True))  # type: ignore[arg-type]
        inputs_part = _one_or_all(of_inputs)
        weights_part = of_weights[0] if isinstance(weights, Tensor) else of_weights
        if weights is None or grad_position is None:
            return call.result, inputs_part if weights is None else weights_part
        return call.result, (inputs_part, weights_part)

    return jit_in_graph_mode(both)


def grad(
    fn: Function,
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
) -> Function:
    both = value_and_grad(fn, grad_position, weights, has_aux, return_ids)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, gradients = both(*args, **kwargs)
        return (gradients, result[1:]) if has_aux else gradients

    return jit_in_graph_mode(gradient)


def get_grad(gradients: Any, identifier: Any) -> Any:
    """From the gradients of `return_ids`, that of a position or a Parameter."""
    if not isinstance(identifier, int | Tensor):
        raise TypeError(f"get_grad takes a position or a Parameter, got {identifier!r}")
    wanted = identifier if isinstance(identifier, int) else identifier.name
    pending = [gradients]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple) and item:
            if isinstance(item[0], int | str) and item[0] == wanted:
                return item[1]
            pending += item
    raise RuntimeError(f"there is no gradient of {wanted!r}")


def vjp(fn: Function, *inputs: Any, weights: Any = None, has_aux: bool = False) -> tuple[Any, ...]:
    call = Linearized(fn, inputs, {}, range(len(inputs)), tensors_in(weights), has_aux)

    def pullback(*v: Any) -> Any:
        of_inputs, of_weights = call.gradients(v)
        if weights is None:
            return of_inputs
        return of_inputs, of_weights[0] if isinstance(weights, Tensor) else of_weights

    if has_aux:
        return call.differentiated, pullback, _one_or_all(call.result[1:])
    return call.result, pullback


def jvp(fn: Function, inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    primals = inputs if isinstance(inputs, tuple | list) else (inputs,)
    if not all(isinstance(x, Tensor) for x in leaves((primals, v))):
        raise TypeError("jvp takes a Tensor or a tuple of them, as its inputs and as v")
    result, derivative, *aux = _linearized(fn, primals, has_aux)
    return result, derivative(v), *aux


def linearize(fn: Function, inputs: Any) -> tuple[Any, Function]:
    """The result, and a function from a direction to the derivative in it."""
    primals = inputs if isinstance(inputs, tuple | list) else (inputs,)
    return _linearized(fn, primals, False)[:2]


def _linearized(fn: Function, primals: Sequence[Any], has_aux: bool) -> tuple[Any, ...]:
    """A pullback is linear, so its own pullback is the derivative in a direction."""
    result, pullback, *aux = vjp(fn, *primals, has_aux=has_aux)
    zeros = map_tensors(lambda y: op("ZerosLike", y), result)
    transposed = Linearized(pullback, [zeros], {}, [0])
    return result, lambda *v: transposed.gradients(v)[0][0], *aux


def jacrev(fn: Function, grad_position: Any = 0, has_aux: bool = False) -> Function:
    """For each result and then each input, a tensor with the axes of both."""
    positions = _positions(grad_position)

    def jacobian(*args: Any) -> Any:
        _check_positions(positions, args)
        call = Linearized(fn, args, {}, positions, has_aux=has_aux)
        outputs = tensors_in(call.differentiated)

        def rows(y: Tensor) -> Any:
            def row(dy: Tensor) -> Any:
                return call.gradients([dy if one is y else 0 for one in outputs])[0]

            basis = Tensor(np.eye(y.size).reshape(y.size, *y.shape), y.dtype)
            stacks = vmap(row)(basis)
            return _one_or_all([op("Reshape", x, shape=y.shape + x.shape[1:]) for x in stacks])

        found = _one_or_all([rows(y) for y in outputs])
        return (found, _one_or_all(call.result[1:])) if has_aux else found

    return jit_in_graph_mode(jacobian)


jacfwd = jacrev


def custom_vjp(fn: Function) -> Function:
    """`defbwd(bprop)` on the result gives it a gradient: `bprop(*inputs, out, dout)`."""
    bprops: list[Function] = []

    def function(*args: Any) -> Any:
        return with_bprop(fn, bprops[-1], args) if bprops else fn(*args)

    function.defbwd = bprops.append  # type: ignore[attr-defined]
    return function


def stop_gradient(value: Any) -> Any:
    return map_tensors(lambda x: op("StopGradient", x), value)


def _positions(grad_position: Any) -> tuple[int, ...]:
    if grad_position is None:
        return ()
    positions = grad_position if isinstance(grad_position, tuple) else (grad_position,)
    if not all(isinstance(one, int) for one in positions):
        raise TypeError(f"grad_position must be an int or a tuple of them, got {grad_position!r}")
    if not positions:
        raise RuntimeError("grad_position must not be empty; None asks for no input's gradient")
    if any(one < 0 for one in positions):
        raise ValueError(f"grad_position must not be negative, got {grad_position}")
    return tuple(dict.fromkeys(positions))


def _check_positions(positions: Sequence[int], args: Sequence[Any]) -> None:
    if any(one >= len(args) for one in positions):
        raise IndexError(f"grad_position has {max(positions)}, but there are {len(args)} inputs")


def _one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)
