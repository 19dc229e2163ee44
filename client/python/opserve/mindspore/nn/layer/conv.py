"""Convolution layers."""

from __future__ import annotations

import math
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, initializer, mstype, op
from opserve.mindspore._images import (
    Sizes,
    check_rank,
    check_type,
    expanded,
    per_axis,
    sides,
    with_axes,
)
from opserve.mindspore.common.initializer import HeUniform, Uniform
from opserve.mindspore.nn.cell import Cell


class _Conv(Cell):
    """As in MindSpore, a 1-D layer is a 2-D one of height 1, in its weight too."""

    _rank: int
    _transposes = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str | None = None,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        rank = self._rank
        height = (1,) * (rank == 1)
        (self.in_channels,) = per_axis("in_channels", in_channels, 1)
        (self.out_channels,) = per_axis("out_channels", out_channels, 1)
        (self.group,) = per_axis("group", group, 1)
        self.kernel_size = height + per_axis("kernel_size", kernel_size, rank)
        self.stride = height + per_axis("stride", stride, rank)
        self.dilation = height + per_axis("dilation", dilation, rank)
        self.padding = (0, 0) * len(height) + sides(padding, rank)
        self.pad_mode, self.has_bias = pad_mode, has_bias
        formats = ("NCDHW",) if rank == 3 else ("NCHW", "NHWC")
        self.data_format = data_format or formats[0]
        self._check(formats)

        inputs, outputs = (
            (out_channels, in_channels) if self._transposes else (in_channels, out_channels)
        )
        shape = [outputs, *self.kernel_size]
        shape.insert(len(shape) if data_format == "NHWC" else 1, inputs // group)
        if rank == 1 and isinstance(weight_init, Tensor):
            check_rank("a 1-D layer's weight_init", weight_init, 3)
            weight_init = expanded(weight_init, 2)
        self.weight_init = HeUniform(math.sqrt(5)) if weight_init is None else weight_init
        self.bias_init = Uniform(math.prod(shape[1:]) ** -0.5) if bias_init is None else bias_init
        self.weight = Parameter(initializer(self.weight_init, shape, dtype), name="weight")
        self.bias = (
            Parameter(initializer(self.bias_init, [out_channels], dtype), name="bias")
            if has_bias
            else None
        )

    def _check(self, formats: tuple[str, ...]) -> None:
        check_type("has_bias", self.has_bias, bool)
        if self.pad_mode not in ("valid", "same", "pad"):
            raise ValueError(f"pad_mode must be 'valid', 'same' or 'pad', got {self.pad_mode!r}")
        if self.pad_mode != "pad" and any(self.padding):
            raise ValueError(f"padding needs pad_mode 'pad', got {self.pad_mode!r}")
        if self.data_format not in formats:
            raise ValueError(f"data_format must be one of {formats}, got {self.data_format!r}")
        if self.in_channels % self.group or self.out_channels % self.group:
            raise ValueError(
                f"group must divide the channels, {self.in_channels} and {self.out_channels}, "
                f"got {self.group}"
            )

    def _convolve(self, x: Tensor, **attrs: Any) -> Any:
        return op(
            f"Conv{len(self.kernel_size)}D{'Transpose' * self._transposes}",
            x,
            self.weight,
            self.bias,
            stride=self.stride,
            dilation=self.dilation,
            group=self.group,
            pad_mode=self.pad_mode,
            padding=self.padding,
            data_format=self.data_format,
            **attrs,
        )

    def construct(self, x: Tensor) -> Any:
        check_rank(type(self).__name__, x, self._rank + 2)
        return with_axes(self._convolve, 2, 1, x) if self._rank == 1 else self._convolve(x)

    def extend_repr(self) -> str:
        names = (
            "in_channels out_channels kernel_size stride pad_mode padding dilation group has_bias"
        )
        return ", ".join(f"{name}={getattr(self, name)}" for name in names.split())


class Conv1d(_Conv):
    _rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        pad_mode: str = "same",
        padding: int = 0,
        dilation: int = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = mstype.float32,
    ) -> None:
        windows = kernel_size, stride, pad_mode, padding, dilation
        super().__init__(
            in_channels,
            out_channels,
            *windows,
            group,
            has_bias,
            weight_init,
            bias_init,
            dtype=dtype,
        )


class Conv2d(_Conv):
    _rank = 2


class Conv3d(_Conv):
    _rank = 3


class Conv1dTranspose(Conv1d):
    _transposes = True


class Conv2dTranspose(Conv2d):
    _transposes = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = mstype.float32,
    ) -> None:
        windows = kernel_size, stride, pad_mode, padding, dilation
        super().__init__(
            in_channels,
            out_channels,
            *windows,
            group,
            has_bias,
            weight_init,
            bias_init,
            dtype=dtype,
        )
        self.output_padding = per_axis("output_padding", output_padding, 2, 0)
        for extra, *steps in zip(self.output_padding, self.stride, self.dilation, strict=True):
            if extra >= (max(steps) if pad_mode == "pad" else 1):
                raise ValueError(
                    "output_padding needs pad_mode 'pad', and must be below the stride or the "
                    f"dilation, got {output_padding}"
                )

    def construct(self, x: Tensor) -> Any:
        """In 2-D, MindSpore's output padding is zeros."""
        y = super().construct(x)
        if not any(self.output_padding):
            return y
        return op("Pad", y, paddings=[(0, extra) for extra in (0, 0, *self.output_padding)])


class Conv3dTranspose(Conv3d):
    _transposes = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        group: int = 1,
        output_padding: Sizes = 0,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: Any = mstype.float32,
    ) -> None:
        windows = kernel_size, stride, pad_mode, padding, dilation
        super().__init__(
            in_channels,
            out_channels,
            *windows,
            group,
            has_bias,
            weight_init,
            bias_init,
            data_format,
            dtype,
        )
        self.output_padding = per_axis("output_padding", output_padding, 3, 0)

    def construct(self, x: Tensor) -> Any:
        return self._convolve(x, output_padding=self.output_padding)
