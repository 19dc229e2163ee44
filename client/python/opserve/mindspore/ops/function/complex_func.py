"""The parts of complex tensors."""

from __future__ import annotations

from opserve.mindspore._core import Tensor, method
from opserve.mindspore.ops.operations import complex_ops


@method
def real(input: Tensor) -> Tensor:
    return complex_ops.Real()(input)


@method
def imag(input: Tensor) -> Tensor:
    return complex_ops.Imag()(input)


@method
def conj(input: Tensor) -> Tensor:
    return complex_ops.Conj()(input)


@method
def angle(input: Tensor) -> Tensor:
    return complex_ops.Angle()(input)


@method
def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex
