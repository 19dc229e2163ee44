"""Convolutions and norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, function_of, op
from opserve.mindspore._images import Sizes, check_rank, expanded, per_axis, sides, with_axes


def _convolve(
    rank: int, x: Tensor, weight: Tensor, bias: Tensor | None, padding: Sizes, **attrs: Any
) -> Any:
    check_rank(f"conv{rank}d", x, rank + 2)
    return op(f"Conv{rank}D", x, weight, bias, padding=sides(padding, rank), **attrs)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    pad_mode: str = "valid",
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Any:
    check_rank("conv1d", input, 3)
    check_rank("conv1d", weight, 3)
    steps, gaps = (1, *per_axis("stride", stride, 1)), (1, *per_axis("dilation", dilation, 1))
    amounts = (0, 0, *sides(padding, 1))
    filters = expanded(weight, 2)
    return with_axes(
        lambda x: conv2d(x, filters, bias, steps, pad_mode, amounts, gaps, groups), 2, 1, input
    )


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    pad_mode: str = "valid",
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Any:
    return _convolve(
        2,
        input,
        weight,
        bias,
        padding,
        stride=stride,
        pad_mode=pad_mode,
        dilation=dilation,
        group=groups,
    )


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    pad_mode: str = "valid",
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Any:
    return _convolve(
        3,
        input,
        weight,
        bias,
        padding,
        stride=stride,
        pad_mode=pad_mode,
        dilation=dilation,
        group=groups,
    )


conv3d_transpose = function_of(
    "Conv3DTranspose",
    "inputs",
    "weight",
    pad_mode="valid",
    padding=0,
    stride=1,
    dilation=1,
    group=1,
    output_padding=0,
)


def deformable_conv2d(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[int],
    bias: Tensor | None = None,
    dilations: Sequence[int] = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: bool = True,
) -> Any:
    return op(
        "DeformableConv2D",
        x,
        weight,
        offsets,
        bias,
        kernel_size=kernel_size,
        strides=strides,
        padding=padding,
        dilations=dilations,
        groups=groups,
        deformable_groups=deformable_groups,
        modulated=modulated,
    )


def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Training updates `running_mean` and `running_var`."""
    inputs = input_x, weight, bias, running_mean, running_var
    if not training:
        return op("BatchNorm", *inputs, epsilon=eps, output_count=1)
    return op("BatchNorm", *inputs, is_training=training, momentum=momentum, epsilon=eps)[0]


lrn = function_of(
    "LRN", "x", depth_radius=5, bias=1.0, alpha=1.0, beta=0.5, norm_region="ACROSS_CHANNELS"
)
