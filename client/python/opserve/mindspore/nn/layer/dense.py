"""Fully connected layers."""

from __future__ import annotations

import math
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, initializer, mstype
from opserve.mindspore.common.initializer import Uniform
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.nn.layer.activation import get_activation
from opserve.mindspore.ops.function import product_func


def _size(name: str, value: int) -> int:
    if type(value) is not int:
        raise TypeError(f"{name} must be an int, got {value!r}")
    if value <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return value


class _Weighted(Cell):
    """By default its weight and bias are uniform within 1 / sqrt(shape[1])."""

    def __init__(
        self, shape: tuple[int, ...], weight_init: Any, bias_init: Any, has_bias: bool, dtype: Any
    ) -> None:
        super().__init__()
        if not isinstance(has_bias, bool):
            raise TypeError(f"has_bias must be a bool, got {has_bias!r}")
        self.has_bias = has_bias

        def parameter(name: str, init: Any, sizes: tuple[int, ...]) -> Parameter:
            if isinstance(init, Tensor) and init.shape != sizes:
                raise ValueError(f"{name}_init must have the shape {sizes}, got {init.shape}")
            init = Uniform(1 / math.sqrt(shape[1])) if init is None else init
            return Parameter(initializer(init, sizes, dtype), name=name)

        self.weight = parameter("weight", weight_init, shape)
        self.bias = parameter("bias", bias_init, shape[:1]) if has_bias else None


class Dense(_Weighted):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = mstype.float32,
    ) -> None:
        shape = _size("out_channels", out_channels), _size("in_channels", in_channels)
        super().__init__(shape, weight_init, bias_init, has_bias, dtype)
        self.out_channels, self.in_channels = shape
        self.activation = get_activation(activation, "Dense")
        self.activation_flag = self.activation is not None

    def construct(self, x: Tensor) -> Any:
        y = product_func.dense(x, self.weight, self.bias)
        return y if self.activation is None else self.activation(y)


class BiDense(_Weighted):
    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: Any = mstype.float32,
    ) -> None:
        shape = (
            _size("out_channels", out_channels),
            _size("in1_channels", in1_channels),
            _size("in2_channels", in2_channels),
        )
        super().__init__(shape, weight_init, bias_init, has_bias, dtype)
        self.out_channels, self.in1_channels, self.in2_channels = shape

    def construct(self, input1: Tensor, input2: Tensor) -> Any:
        return product_func.bidense(input1, input2, self.weight, self.bias)
