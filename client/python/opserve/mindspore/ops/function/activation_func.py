"""Activations."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, function_of, method, op
from opserve.mindspore._operands import checked, floating, in_dtype

relu = function_of("ReLU", "input")
relu6 = function_of("ReLU6", "x")
prelu = function_of("PReLU", "x", "weight")
elu = function_of("Elu", "input_x", alpha=1.0)
celu = function_of("CeLU", "x", alpha=1.0)
selu = function_of("SeLU", "input_x")
silu = function_of("SiLU", "x")
mish = function_of("Mish", "x")
fast_gelu = function_of("FastGeLU", "x")
softsign = function_of("Softsign", "x")
hardswish = function_of("HSwish", "x")
hardsigmoid = function_of("HSigmoid", "input")
hardshrink = method(function_of("HShrink", "x", lambd=0.5))
softshrink = soft_shrink = method(function_of("SoftShrink", "x", lambd=0.5))
log_softmax = function_of("LogSoftmax", "logits", axis=-1)


@method
def sigmoid(input: Tensor) -> Any:
    return op("Sigmoid", floating(input))


def logsigmoid(x: Tensor) -> Any:
    return -op("Softplus", -checked(x))


def tanhshrink(input: Tensor) -> Any:
    return input - op("Tanh", floating(input))


def gelu(input_x: Tensor, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return op("GeLU", checked(input_x))
    return op("onnx.Gelu", checked(input_x), approximate=approximate)


def leaky_relu(input: Tensor, alpha: float = 0.2) -> Any:
    return in_dtype(op("onnx.LeakyRelu", floating(input), alpha=alpha), input.dtype)


def rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3) -> Any:
    if lower > upper:
        raise ValueError(f"lower must be at most upper, got {lower} and {upper}")
    slopes = op("UniformReal", shape=checked(input).shape) * (upper - lower) + lower
    return op("Select", input < 0, in_dtype(slopes * input, input.dtype), input)


def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Any:
    scaled = checked(input) * beta
    return op("Select", scaled > threshold, input, op("Softplus", scaled) / beta)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    if min_val > max_val:
        raise ValueError(f"min_val must be at most max_val, got {min_val} and {max_val}")
    return in_dtype(op("Minimum", op("Maximum", checked(input), min_val), max_val), input.dtype)


def threshold(input: Tensor, thr: float, value: float) -> Any:
    return in_dtype(op("Select", checked(input) > thr, input, value), input.dtype)


def softmax(x: Tensor, axis: Any = -1, *, dtype: Any = None) -> Any:
    return op("Softmax", in_dtype(x, dtype), axis=axis)


def softmin(x: Tensor, axis: Any = -1, *, dtype: Any = None) -> Any:
    return softmax(-in_dtype(x, dtype), axis)


def glu(x: Tensor, axis: int = -1) -> Any:
    values, gates = op("Split", checked(x), axis=axis, output_num=2)
    return values * op("Sigmoid", gates)
