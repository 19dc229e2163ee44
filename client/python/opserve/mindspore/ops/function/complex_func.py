"""The parts of complex tensors."""

from __future__ import annotations

from opserve.mindspore._core import Tensor, function_of, method

real = method(function_of("Real", "input"))
imag = method(function_of("Imag", "input"))
conj = method(function_of("Conj", "input"))
angle = method(function_of("Angle", "input"))
polar = function_of("Polar", "abs", "angle")


@method
def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex
