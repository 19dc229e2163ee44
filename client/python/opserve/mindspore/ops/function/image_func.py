"""Resizing, sampling and boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, function_of, op, plain
from opserve.mindspore._images import check_rank, check_type, per_axis, with_axes

# The spatial ranks of each mode.
_RANKS = {
    "nearest": (1, 2, 3),
    "nearest-exact": (1, 2),
    "area": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "bicubic": (2,),
    "trilinear": (3,),
}


def _factors(scale_factor: Any, rank: int) -> tuple[float, ...]:
    factors = tuple(scale_factor) if isinstance(scale_factor, Sequence) else (scale_factor,) * rank
    for factor in factors:
        check_type("scale_factor", factor, float)
    if len(factors) != rank or min(factors) <= 0:
        raise ValueError(f"scale_factor must be 1 or {rank} numbers above 0, got {scale_factor!r}")
    return factors


def _resize(x: Tensor, size: tuple[int, ...], mode: str, aligns: bool) -> Any:
    """On one or two spatial axes, or on three by area."""
    if mode == "linear":
        how = "align_corners" if aligns else "half_pixel"
        return op("ResizeLinear1D", x, size=size, coordinate_transformation_mode=how)
    if len(size) == 1:
        return with_axes(lambda planar: _resize(planar, (1, *size), mode, aligns), 2, 1, x)
    if mode == "area":
        return op(f"AdaptiveAvgPool{len(size)}D", x, output_size=size)
    if mode.startswith("nearest"):
        return op("ResizeNearestNeighborV2", x, size=size, half_pixel_centers=mode != "nearest")
    name = "ResizeBilinearV2" if mode == "bilinear" else "ResizeBicubic"
    return op(name, x, size=size, align_corners=aligns, half_pixel_centers=not aligns)


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Any:
    if mode not in _RANKS:
        raise ValueError(f"mode must be one of {', '.join(_RANKS)}, got {mode!r}")
    check_rank(f"interpolate in {mode} mode", input, *(rank + 2 for rank in _RANKS[mode]))
    if (size is None) == (scale_factor is None) or (recompute_scale_factor and size is not None):
        raise ValueError("interpolate takes either size, or scale_factor and its recomputing")
    if align_corners is not None:
        check_type("align_corners", align_corners, bool)
        if mode.startswith(("nearest", "area")):
            raise ValueError(f"{mode} mode takes no align_corners")
    rank, scales = input.ndim - 2, None
    if size is None:
        scales = _factors(scale_factor, rank)
        if recompute_scale_factor or mode == "area":
            size, scales = (
                [int(n * by) for n, by in zip(input.shape[2:], scales, strict=True)],
                None,
            )
        elif rank < 3:
            raise ValueError(
                f"{mode} mode at rank {input.ndim} needs size, or recompute_scale_factor"
            )
    sizes = () if scales else per_axis("size", plain(size), rank)
    if rank < 3 or mode == "area":
        return _resize(input, sizes, mode, bool(align_corners))
    if mode == "nearest":
        return op("UpsampleNearest3D", input, output_size=sizes, scales=scales)
    return op(
        "UpsampleTrilinear3D", input, output_size=sizes, scales=scales, align_corners=align_corners
    )


upsample = interpolate


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Any:
    check_rank("grid_sample", input, 4, 5)
    return op(
        f"GridSampler{input.ndim - 2}D",
        input,
        grid,
        interpolation_mode=mode,
        padding_mode=padding_mode,
        align_corners=align_corners,
    )


affine_grid = function_of("AffineGrid", "theta", "size", align_corners=False)
crop_and_resize = function_of(
    "CropAndResize",
    "image",
    "boxes",
    "box_indices",
    "crop_size",
    method="bilinear",
    extrapolation_value=0.0,
)
iou = function_of("IOU", "anchor_boxes", "gt_boxes", mode="iou")
check_valid = function_of("CheckValid", "bboxes", "img_metas")
bounding_box_encode = function_of(
    "BoundingBoxEncode", "anchor_box", "groundtruth_box", means=None, stds=None
)
bounding_box_decode = function_of(
    "BoundingBoxDecode",
    "anchor_box",
    "deltas",
    max_shape=None,
    means=None,
    stds=None,
    wh_ratio_clip=0.016,
)
