"""Primitives of images and random draws whose arguments a schema cannot describe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Primitive, Tensor, mstype, op
from opserve.mindspore._images import check_type, kept_sizes
from opserve.mindspore.ops.function import random_func


class _AdaptivePool(Primitive):
    """None among its sizes keeps that of the input."""

    def __init__(self, output_size: Any) -> None:
        self.output_size = kept_sizes(output_size)

    def __call__(self, x: Tensor) -> Any:
        return op(self.name, x, output_size=self.output_size)


class AdaptiveAvgPool2D(_AdaptivePool):
    pass


class AdaptiveAvgPool3D(_AdaptivePool):
    pass


class AdaptiveMaxPool2D(_AdaptivePool):
    pass


class _Upsample(Primitive):
    """Its scales are floats, so that they are not mistaken for sizes."""

    def _run(self, x: Tensor, output_size: Any, scales: Any, **attrs: Any) -> Any:
        for scale in scales if isinstance(scales, Sequence) else ():
            check_type(f"{self.name}: a scale", scale, float)
        if "align_corners" in self.attrs:
            attrs["align_corners"] = self.attrs["align_corners"]
        return op(self.name, x, output_size=output_size, scales=scales, **attrs)

    def __call__(self, x: Tensor, output_size: Any = None, scales: Any = None) -> Any:
        return self._run(x, output_size, scales)


class _UpsampleGrad(_Upsample):
    def __call__(  # type: ignore[override]
        self, dy: Tensor, input_size: Any = None, output_size: Any = None, scales: Any = None
    ) -> Any:
        return self._run(dy, output_size, scales, input_size=input_size)


class UpsampleNearest3D(_Upsample):
    pass


class UpsampleNearest3DGrad(_UpsampleGrad):
    pass


class UpsampleTrilinear3D(_Upsample):
    def __init__(self, align_corners: bool = False) -> None:
        self.add_prim_attr("align_corners", align_corners)


class UpsampleTrilinear3DGrad(UpsampleTrilinear3D, _UpsampleGrad):
    pass


class RandomCategorical(Primitive):
    def __init__(self, dtype: Any = mstype.int64) -> None:
        self.dtype = dtype

    def __call__(self, logits: Tensor, num_samples: Any, seed: Any) -> Any:
        return random_func.random_categorical(logits, num_samples, seed, self.dtype)


class RandpermV2(Primitive):
    def __init__(self, dtype: Any = mstype.int64) -> None:
        self.dtype = dtype

    def __call__(self, n: Any, seed: Any = 0, offset: Any = 0) -> Any:
        return random_func.randperm(n, seed, offset, self.dtype)
