"""Joins and parts complex tensors."""

from __future__ import annotations

from opserve.mindspore._core import Primitive, Tensor, as_tensor, mstype, op
from opserve.mindspore._dispatch import parts_of
from opserve.mindspore.common.tensor import Parts


class Complex(Primitive):
    def __call__(self, real: Tensor, imag: Tensor) -> Tensor:
        if real.dtype is not imag.dtype or real.dtype not in (mstype.float32, mstype.float64):
            raise TypeError(f"Complex takes float32 or float64, got {real.dtype} and {imag.dtype}")
        if real.shape != imag.shape:
            raise ValueError(f"Complex takes equal shapes, got {real.shape} and {imag.shape}")
        return Tensor._of(Parts(Tensor(real), Tensor(imag)))


class Real(Primitive):
    def __call__(self, input: Tensor) -> Tensor:
        return Tensor(parts_of(input)[0])


class Imag(Primitive):
    def __call__(self, input: Tensor) -> Tensor:
        return Tensor(parts_of(input)[1])


class Conj(Primitive):
    def __call__(self, input: Tensor) -> Tensor:
        if not input.dtype.is_complex:
            return Tensor(input)
        real, imag = parts_of(input)
        return Complex()(real, as_tensor(-imag))


class ConjugateTranspose(Primitive):
    def __call__(self, x: Tensor, perm: tuple[int, ...]) -> Tensor:
        return Conj()(op("Transpose", x, perm=perm))


class ComplexAbs(Primitive):
    def __call__(self, x: Tensor) -> Tensor:
        return as_tensor(op("Hypot", *parts_of(x)))


class Angle(Primitive):
    def __call__(self, input: Tensor) -> Tensor:
        return as_tensor(op("Atan2", *reversed(parts_of(input))))
