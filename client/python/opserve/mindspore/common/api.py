"""`jit`, and what goes with it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from opserve import errors
from opserve.mindspore import context
from opserve.mindspore._compiled import Compiler
from opserve.mindspore._errors import translated
from opserve.mindspore._gradients import tensors_in
from opserve.mindspore._runtime import runtime

_T = TypeVar("_T")


def _check_signature(signature: Any, arguments: Any) -> None:
    declared, given = tensors_in(signature), tensors_in(arguments)
    if len(declared) != len(given):
        raise ValueError(f"input_signature has {len(declared)} tensors, got {len(given)}")
    for want, x in zip(declared, given, strict=True):
        fits = want.shape == (-2,) or (
            len(want.shape) == x.ndim
            and all(size in (-1, own) for size, own in zip(want.shape, x.shape, strict=True))
        )
        if not fits or want.dtype != x.dtype:
            raise ValueError(
                f"input_signature has {want.dtype} {want.shape}, got {x.dtype} {x.shape}"
            )


def jit(
    fn: Callable[..., Any] | None = None,
    input_signature: Any = None,
    hash_args: Any = None,
    jit_config: Any = None,
) -> Any:
    """Runs a function in graph mode, whatever the context's mode.

    Its tensors must fit those of `input_signature`. The other arguments tell MindSpore when and
    how to compile. Here each function has its own graphs, one for each set of shapes.
    """
    if fn is None:
        return functools.partial(jit, input_signature=input_signature)
    compiler = Compiler()

    @functools.wraps(fn, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if input_signature is not None:
            _check_signature(input_signature, (args, kwargs))
        return compiler.call(fn, args, kwargs)

    return compiled


ms_function = jit


def jit_in_graph_mode(fn: Callable[..., Any]) -> Callable[..., Any]:
    compiled = jit(fn)

    def in_mode(*args: Any, **kwargs: Any) -> Any:
        try:
            return (compiled if context.is_graph_mode() else fn)(*args, **kwargs)
        except errors.Error as error:
            raise translated(error) from None

    return in_mode


class JitConfig:
    """Options of MindSpore's compiler, which change no result."""

    def __init__(self, jit_level: str = "O1", exec_mode: str = "auto", **kwargs: Any) -> None:
        self.jit_config_dict = {"jit_level": jit_level, "exec_mode": exec_mode, **kwargs}


def jit_class(cls: _T) -> _T:
    """Changes nothing, since a graph can use any object."""
    return cls


ms_class = jit_class


def mutable(input_data: _T, dynamic_len: bool = False) -> _T:
    """Changes nothing: every Tensor is an input of a graph, and has a gradient."""
    return input_data


class _Executor:
    def sync(self) -> None:
        """Waits for the ops that are under way, and raises the error of one that failed."""
        try:
            runtime.client.synchronize()
        except errors.Error as error:
            raise translated(error) from None


_pynative_executor = _Executor()
