"""Resizing layers."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, op
from opserve.mindspore._images import check_rank
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import image_func


class Upsample(Cell):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Tensor) -> Any:
        return image_func.interpolate(
            x,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.recompute_scale_factor,
        )


class ResizeBilinear(Cell):
    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = half_pixel_centers

    def construct(
        self, x: Tensor, size: Any = None, scale_factor: Any = None, align_corners: bool = False
    ) -> Any:
        check_rank("ResizeBilinear", x, 4)
        if (size is None) == (scale_factor is None):
            raise ValueError("ResizeBilinear takes either size or scale_factor")
        if size is None:
            size = [scale_factor * extent for extent in x.shape[2:]]
        return op(
            "ResizeBilinear",
            x,
            size=size,
            align_corners=align_corners,
            half_pixel_centers=self.half_pixel_centers,
        )
