"""Pooling layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opserve.mindspore._core import Tensor, op
from opserve.mindspore._images import (
    Sizes,
    batched,
    check_type,
    kept_sizes,
    per_axis,
    sides,
    with_axes,
)
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import pool_func


class _Pool(Cell):
    """A 1-D pool is a 2-D one of height 1."""

    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes,
        pad_mode: str,
        data_format: str,
        **only_with_pad: bool,
    ) -> None:
        super().__init__()
        check_type("pad_mode", pad_mode, str)
        self.kernel_size, self.stride, self.pad_mode = kernel_size, stride, pad_mode.upper()
        self.format = data_format
        self._kernel = self._per_axis("kernel_size", kernel_size)
        self._steps = self._per_axis("stride", stride)
        if self.pad_mode not in ("VALID", "SAME", "PAD"):
            raise ValueError(f"pad_mode must be 'valid', 'same' or 'pad', got {pad_mode!r}")
        if data_format not in (("NCHW",) if self.pad_mode == "PAD" else ("NCHW", "NHWC")):
            raise ValueError(f"data_format cannot be {data_format!r} with pad_mode {pad_mode!r}")
        for name, is_set in only_with_pad.items():
            if is_set and self.pad_mode != "PAD":
                raise ValueError(f"{name} needs pad_mode 'pad', got {pad_mode!r}")

    def _per_axis(self, name: str, value: Sizes, least: int = 1) -> tuple[int, ...]:
        return (least,) * (self._rank == 1) + per_axis(name, value, self._rank, least)

    def _unpadded(self, name: str, x: Tensor, **attrs: Any) -> Any:
        if self._rank < 3:
            attrs["data_format"] = self.format
        return op(
            name + "3D" * (self._rank == 3),
            x,
            kernel_size=self._kernel,
            stride=self._steps,
            pad_mode=self.pad_mode,
            **attrs,
        )

    def _pool(self, x: Tensor) -> Any:
        raise NotImplementedError

    def construct(self, x: Tensor) -> Any:
        height = int(self._rank == 1)
        return batched(
            lambda y: with_axes(self._pool, 2, height, y), type(self).__name__, self._rank, x
        )

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        pads, gaps = self._per_axis("padding", padding, 0), self._per_axis("dilation", dilation)
        super().__init__(
            kernel_size,
            stride,
            pad_mode,
            data_format,
            padding=any(pads),
            dilation=max(gaps) > 1,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )
        self.padding, self.dilation = pads, gaps
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def _pool(self, x: Tensor) -> Any:
        if self.pad_mode != "PAD":
            return self._unpadded("MaxPool", x)
        windows = self._kernel, self._steps, self.padding, self.dilation
        pool = pool_func.max_pool3d if self._rank == 3 else pool_func.max_pool2d
        return pool(x, *windows, return_indices=self.return_indices, ceil_mode=self.ceil_mode)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        pads = (0, 0) * (self._rank == 1) + sides(padding, self._rank)
        super().__init__(
            kernel_size, stride, pad_mode, data_format, padding=any(pads), ceil_mode=ceil_mode
        )
        if divisor_override is not None and (divisor_override < 1 or data_format == "NHWC"):
            raise ValueError(
                f"divisor_override must be above 0, and needs NCHW, got {divisor_override}"
            )
        self.padding, self.ceil_mode = pads, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override or 0

    def _pool(self, x: Tensor) -> Any:
        counting: dict[str, Any] = {
            "count_include_pad": self.count_include_pad,
            "divisor_override": self.divisor_override,
        }
        if self.pad_mode == "PAD":
            pool = pool_func.avg_pool3d if self._rank == 3 else pool_func.avg_pool2d
            return pool(x, self._kernel, self._steps, self.padding, self.ceil_mode, **counting)
        if self._rank == 3:
            return self._unpadded("AvgPool", x, **counting)
        if not self.divisor_override:
            return self._unpadded("AvgPool", x)
        counting |= {"kernel_size": (1, *self._kernel), "stride": (1, *self._steps)}
        return with_axes(lambda y: op("AvgPool3D", y, pad_mode=self.pad_mode, **counting), 2, 1, x)


class MaxPool1d(_MaxPool):
    _rank = 1


class MaxPool2d(_MaxPool):
    _rank = 2


class MaxPool3d(_MaxPool):
    _rank = 3


class AvgPool1d(_AvgPool):
    _rank = 1


class AvgPool2d(_AvgPool):
    _rank = 2


class AvgPool3d(_AvgPool):
    _rank = 3


class _OfFunction(Cell):
    """A layer that keeps the arguments of its function."""

    def __init__(self, function: Callable[..., Any], **arguments: Any) -> None:
        super().__init__()
        self._function, self._arguments = function, arguments
        for name, value in arguments.items():
            setattr(self, name, value)

    def construct(self, x: Tensor) -> Any:
        return self._function(x, **self._arguments)


class _Adaptive(_OfFunction):
    def __init__(self, function: Callable[..., Any], output_size: Any, **arguments: Any) -> None:
        kept_sizes(output_size)  # Checks it.
        super().__init__(function, output_size=output_size, **arguments)


class _LPPool(_OfFunction):
    _pool: Callable[..., Any]

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            self._pool,
            norm_type=norm_type,
            kernel_size=kernel_size,
            stride=stride,
            ceil_mode=ceil_mode,
        )


class LPPool1d(_LPPool):
    _pool = staticmethod(pool_func.lp_pool1d)


class LPPool2d(_LPPool):
    _pool = staticmethod(pool_func.lp_pool2d)


class AdaptiveAvgPool1d(_Adaptive):
    def __init__(self, output_size: Any) -> None:
        super().__init__(pool_func.adaptive_avg_pool1d, output_size)


class AdaptiveAvgPool2d(_Adaptive):
    def __init__(self, output_size: Any) -> None:
        super().__init__(pool_func.adaptive_avg_pool2d, output_size)


class AdaptiveAvgPool3d(_Adaptive):
    def __init__(self, output_size: Any) -> None:
        super().__init__(pool_func.adaptive_avg_pool3d, output_size)


class AdaptiveMaxPool1d(_Adaptive):
    def __init__(self, output_size: Any) -> None:
        super().__init__(pool_func.adaptive_max_pool1d, output_size)


class AdaptiveMaxPool2d(_Adaptive):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(pool_func.adaptive_max_pool2d, output_size, return_indices=return_indices)


class AdaptiveMaxPool3d(_Adaptive):
    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(pool_func.adaptive_max_pool3d, output_size, return_indices=return_indices)


class _FractionalMaxPool(_OfFunction):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__(
            getattr(pool_func, f"fractional_max_pool{self._rank}d"),
            kernel_size=kernel_size,
            output_size=output_size,
            output_ratio=output_ratio,
            return_indices=return_indices,
            _random_samples=_random_samples,
        )


class FractionalMaxPool2d(_FractionalMaxPool):
    _rank = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    _rank = 3


class _MaxUnpool(Cell):
    _rank: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def construct(
        self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Any:
        unpool = getattr(pool_func, f"max_unpool{self._rank}d")
        return unpool(x, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpool):
    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    _rank = 3
