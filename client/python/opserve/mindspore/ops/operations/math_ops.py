"""Mathematical primitives whose arguments the schema cannot describe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Primitive, Tensor, alias, op
from opserve.mindspore.ops.function import grad_func

TensorAdd = alias("Add")
Gelu = alias("GeLU")
FastGelu = alias("FastGeLU")


class Einsum(Primitive):
    def __init__(self, equation: str) -> None:
        if not isinstance(equation, str):
            raise TypeError(f"Einsum: equation must be a str, got {equation!r}")
        self.equation = equation

    def __call__(self, x: Sequence[Tensor]) -> Any:
        return op("Einsum", x, equation=self.equation)


class EinsumGrad(Einsum):
    def __call__(self, x: Sequence[Tensor], dout: Any = None) -> Any:
        _, pullback = grad_func.vjp(
            lambda *operands: op("Einsum", operands, equation=self.equation), *x
        )
        return pullback(dout[0] if isinstance(dout, tuple | list) else dout)


class ArgminV2(Primitive):
    def __call__(self, x: Tensor, axis: Any) -> Any:
        return op("Argmin", x, axis=axis)
