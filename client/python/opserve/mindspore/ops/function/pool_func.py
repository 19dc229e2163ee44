"""Pools and unpoolings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, method, op
from opserve.mindspore._images import (
    Sizes,
    batched,
    check_rank,
    check_type,
    kept_sizes,
    per_axis,
    reshaped,
    sides,
    with_axes,
)


def _avg_pool(
    rank: int,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int,
) -> Any:
    check_rank(f"avg_pool{rank}d", x, rank + 2)
    missing = 3 - rank
    attrs: dict[str, Any] = {
        "kernel_size": (1,) * missing + per_axis("kernel_size", kernel_size, rank),
        "stride": (1,) * missing + per_axis("stride", stride, rank),
        "pad_mode": "pad",
        "padding": (0, 0) * missing + sides(padding, rank),
        "ceil_mode": ceil_mode,
        "count_include_pad": count_include_pad,
        "divisor_override": divisor_override,
    }
    return with_axes(lambda solid: op("AvgPool3D", solid, **attrs), 2, missing, x)


def avg_pool1d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    return _avg_pool(1, input_x, kernel_size, stride, padding, ceil_mode, count_include_pad, 0)


def avg_pool2d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Any:
    return _avg_pool(
        2, input_x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Any:
    return _avg_pool(
        3, input_x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def _output_count(return_indices: bool) -> int:
    check_type("return_indices", return_indices, bool)
    return 2 if return_indices else 1


def max_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    return op(
        "MaxPoolWithArgmaxV2",
        x,
        kernel_size=kernel_size,
        strides=stride,
        pads=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
        output_count=_output_count(return_indices),
    )


def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return op(
        "MaxPool3DWithArgmax",
        x,
        ksize=kernel_size,
        strides=stride,
        pads=padding,
        dilation=dilation,
        ceil_mode=ceil_mode,
        output_count=_output_count(return_indices),
    )


def _lp_pool(
    rank: int,
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None,
    ceil_mode: bool,
) -> Any:
    check_type("norm_type", norm_type, int, float)
    if norm_type == 0:
        raise ValueError("norm_type must not be 0")
    steps = kernel_size if stride is None else stride
    means = _avg_pool(rank, op("Pow", x, norm_type), kernel_size, steps, 0, ceil_mode, True, 0)
    return (means * math.prod(per_axis("kernel_size", kernel_size, rank))) ** (1 / norm_type)


def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Any:
    return batched(
        lambda y: _lp_pool(1, y, norm_type, kernel_size, stride, ceil_mode), "lp_pool1d", 1, x
    )


def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Any:
    return _lp_pool(2, x, norm_type, kernel_size, stride, ceil_mode)


def adaptive_avg_pool1d(input: Tensor, output_size: int) -> Any:
    check_rank("adaptive_avg_pool1d", input, 3)
    return adaptive_avg_pool2d(input, (None, *per_axis("output_size", output_size, 1)))


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Any:
    return op("AdaptiveAvgPool2D", input, output_size=kept_sizes(output_size))


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Any:
    return op("AdaptiveAvgPool3D", input, output_size=kept_sizes(output_size))


def adaptive_max_pool1d(input: Tensor, output_size: int) -> Any:
    check_rank("adaptive_max_pool1d", input, 3)
    return adaptive_max_pool2d(input, (None, *per_axis("output_size", output_size, 1)))


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    count = _output_count(return_indices)
    return op("AdaptiveMaxPool2D", input, output_size=kept_sizes(output_size), output_count=count)


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    count = _output_count(return_indices)
    return op("AdaptiveMaxPool3D", input, output_size=kept_sizes(output_size), output_count=count)


def _fractional_max_pool(
    rank: int,
    x: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None,
    output_ratio: Any,
    return_indices: bool,
    samples: Tensor | None,
) -> Any:
    name = f"fractional_max_pool{rank}d"
    check_rank(name, x, rank + 1, rank + 2)
    if (output_size is None) == (output_ratio is None):
        raise ValueError(f"{name} takes either output_size or output_ratio")
    if output_size is None:
        ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio] * rank
        output_size = [int(n * ratio) for n, ratio in zip(x.shape[-rank:], ratios, strict=True)]
    shape = (*(1, *x.shape[:-rank])[-2:], rank)
    draws = op("UniformReal", shape=shape) if samples is None else reshaped(samples, shape)
    return op(
        f"FractionalMaxPool{'3D' * (rank == 3)}WithFixedKsize",
        x,
        draws,
        ksize=kernel_size,
        output_shape=output_size,
        output_count=_output_count(return_indices),
    )


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    return _fractional_max_pool(
        2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    return _fractional_max_pool(
        3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples
    )


def _max_unpool(
    rank: int,
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> Any:
    height = (1,) * (rank == 1)
    sizes = height + tuple(output_size[-rank:]) if output_size else None
    attrs: dict[str, Any] = {
        "ksize": height + per_axis("kernel_size", kernel_size, rank),
        "strides": height + per_axis("stride", stride or 0, rank, 0),
        "pads": (0,) * len(height) + per_axis("padding", padding, rank, 0),
    }

    def unpool(values: Tensor, argmax: Tensor) -> Any:
        shape = sizes and values.shape[:2] + sizes
        return op(f"MaxUnpool{max(rank, 2)}D", values, argmax, output_shape=shape, **attrs)

    return batched(
        lambda *both: with_axes(unpool, 2, len(height), *both),
        f"max_unpool{rank}d",
        rank,
        x,
        indices,
    )


@method
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Any:
    return _max_unpool(1, x, indices, kernel_size, stride, padding, output_size)


@method
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Any:
    return _max_unpool(2, x, indices, kernel_size, stride, padding, output_size)


@method
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Any:
    return _max_unpool(3, x, indices, kernel_size, stride, padding, output_size)
