"""Functions that pad images, and move their blocks and patches."""

from __future__ import annotations

import math
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method
from opserve.mindspore._shapes import check_int, check_ints, check_rank, check_tensor, run
from opserve.mindspore.ops.function import shape_func

padding = function_of("Padding", "x", pad_dim_size=8)


def pad(input_x: Tensor, padding: Any, mode: str = "constant", value: Any = None) -> Tensor:
    if value is not None and mode != "constant":
        raise ValueError(f'value is only for the mode "constant", got it with {mode!r}')
    dtype = check_tensor(input_x).dtype
    fill = None if value is None else as_tensor(value, dtype)
    return run("PadV3", input_x, fill, paddings=padding, mode={"replicate": "edge"}.get(mode, mode))


def mirror_pad(input_x: Tensor, paddings: Any, mode: str) -> Tensor:
    return run("MirrorPad", input_x, paddings=paddings, mode=mode)


def space_to_batch_nd(input_x: Tensor, block_size: Any, paddings: Any) -> Tensor:
    return run("SpaceToBatchND", input_x, block_shape=block_size, paddings=paddings)


def batch_to_space_nd(input_x: Tensor, block_shape: Any, crops: Any) -> Tensor:
    return run("BatchToSpaceND", input_x, block_shape=block_shape, crops=crops)


@method
def col2im(
    input_x: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any,
    padding_value: Any,
    stride: Any,
) -> Tensor:
    window = {"dilation": dilation, "padding": padding_value, "stride": stride}
    return run("Col2Im", input_x, output_size=output_size, kernel_size=kernel_size, **window)


@method
def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Tensor:
    taps = math.prod((check_ints(kernel_size, "kernel_size", 1) * 2)[:2])
    columns = check_rank(input, 3).reshape(input.shape[0], -1, taps, input.shape[-1])
    return col2im(columns, output_size, kernel_size, dilation, padding, stride)


@method
def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    y = run("Im2Col", input, ksizes=kernel_size, dilations=dilation, pads=padding, strides=stride)
    return shape_func.flatten(y, start_dim=1, end_dim=2)


def _as_batch(input: Tensor) -> Tensor:
    return run(
        "Reshape", check_rank(input, 3), shape=(math.prod(input.shape[:-3]), *input.shape[-3:])
    )


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    side = check_int(upscale_factor, "upscale_factor", 1)
    y = run("onnx.DepthToSpace", _as_batch(input), blocksize=side, mode="CRD")
    return run("Reshape", y, shape=input.shape[:-3] + y.shape[1:])


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    side = check_int(downscale_factor, "downscale_factor", 1)
    y = run("onnx.SpaceToDepth", _as_batch(input), blocksize=side)
    return run("Reshape", channel_shuffle(y, side * side), shape=input.shape[:-3] + y.shape[1:])


def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    batch, channels, *rest = check_rank(x, 3, "x").shape
    if channels % check_int(groups, "groups", 1):
        raise ValueError(f"groups must divide the {channels} channels of x, got {groups}")
    apart = x.reshape(batch, groups, channels // groups, *rest)
    return run("Reshape", apart.swapaxes(1, 2), shape=x.shape)
