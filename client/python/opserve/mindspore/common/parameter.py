"""Tensors that a Cell owns and an optimiser updates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import opserve
from opserve._interpreter import Value
from opserve.mindspore.common.initializer import initializer
from opserve.mindspore.common.tensor import Source, Tensor, as_tensor

UNNAMED = "Parameter"

# The new value, whose gradient goes to the old one.
_replacing = opserve.custom_vjp(lambda old, new: new, lambda inputs, outputs, dy: (*dy, None))


class Parameter(Tensor):
    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
    ) -> None:
        if not isinstance(name, str | None):
            raise ValueError(f"a Parameter's name must be a string, got {name!r}")
        if not isinstance(requires_grad, bool):
            raise TypeError(f"requires_grad must be a bool, got {requires_grad!r}")
        self._begin_as(as_tensor(default_input))
        self.name = (name or "").strip() or UNNAMED
        self.requires_grad = requires_grad
        self.layerwise_parallel = layerwise_parallel
        self.parallel_optimizer = parallel_optimizer

    def _is_watched(self) -> bool:
        """By a gradient."""
        return isinstance(self._source, Value) and self._source.current().is_recorded

    def _store(self, source: Source) -> None:
        """No gradient passes an assignment, and later uses still count towards its own."""
        # The client's own calls, which Cell.to_float does not cast.
        if isinstance(source, Value) and source.current().is_recorded:
            source = opserve.stop_gradient(opserve.Tensor(source))._value
        if self._is_watched() and self.dtype.is_floating and source.shape == self.shape:
            old, new = (opserve.Tensor(x._value()) for x in (self, Tensor._of(source)))
            source = _replacing(old, new)._value
        super()._store(source)

    @property
    def data(self) -> Parameter:
        return self

    def value(self) -> Tensor:
        return Tensor(self)

    def set_data(self, data: Any, slice_shape: bool = False) -> Parameter:
        """It keeps its dtype, and unless `slice_shape` is set, its shape."""
        if isinstance(data, int | float):
            data = initializer(data, self.shape, self.dtype)
        data = as_tensor(data)
        if data.dtype.is_floating and not self.dtype.is_floating:
            raise TypeError(f"the Parameter {self.name} is {self.dtype}, and got {data.dtype}")
        if data.shape != self.shape and not slice_shape:
            raise ValueError(f"the Parameter {self.name} has shape {self.shape}, got {data.shape}")
        self.assign_value(data.astype(self.dtype, copy=False))
        return self

    def clone(self, init: Any = "same") -> Parameter:
        is_same = isinstance(init, str) and init == "same"
        values = self if is_same else initializer(init, self.shape, self.dtype)
        return Parameter(values, self.name, self.requires_grad)

    def copy(self) -> Parameter:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameter, (self.value(), self.name, self.requires_grad)

    def __str__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, "
            f"requires_grad={self.requires_grad})"
        )

    __repr__ = __str__


class ParameterTuple(tuple[Parameter, ...]):
    def __new__(cls, iterable: Iterable[Parameter]) -> ParameterTuple:
        parameters = tuple(iterable)
        for one in parameters:
            if not isinstance(one, Parameter):
                raise TypeError(f"a ParameterTuple holds Parameters, got {type(one).__name__}")
        return super().__new__(cls, parameters)

    @staticmethod
    def _make(items: Iterable[Any]) -> tuple[Any, ...]:
        """For `map_leaves`, whose results need not be Parameters."""
        given = tuple(items)
        return ParameterTuple(given) if all(isinstance(x, Parameter) for x in given) else given

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        clones = ParameterTuple(one.clone(init) for one in self)
        for one in clones:
            one.name = f"{prefix}.{one.name}"
        return clones
