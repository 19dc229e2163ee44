"""Arithmetic and functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method, mstype, op
from opserve.mindspore._operands import checked, floating, in_dtype


def _unary(name: str, parameter: str = "input") -> Callable[..., Any]:
    return method(function_of(name, parameter))


def _binary(name: str) -> Callable[..., Any]:
    return method(function_of(name, "input", "other"))


def _of_floats(name: str) -> Callable[..., Any]:
    """Integers become float32."""

    def function(input: Tensor) -> Any:
        return op(name, floating(input))

    return method(function)


add = _binary("Add")
sub = _binary("Sub")
mul = multiply = _binary("Mul")
floor_divide = _binary("FloorDiv")
remainder = _binary("FloorMod")
fmod = _binary("Mod")
maximum = _binary("Maximum")
minimum = _binary("Minimum")
fmax = _binary("Fmax")
fmin = _binary("Fmin")
hypot = _binary("Hypot")
atan2 = arctan2 = _binary("Atan2")
xlogy = _binary("Xlogy")
nextafter = _binary("NextAfter")
gcd = _binary("Gcd")
lcm = _binary("Lcm")
bitwise_and = _binary("BitwiseAnd")
bitwise_or = _binary("BitwiseOr")
bitwise_xor = _binary("BitwiseXor")
bitwise_left_shift = _binary("LeftShift")
bitwise_right_shift = _binary("RightShift")
pow = method(function_of("Pow", "input", "exponent"))
true_divide = method(function_of("Div", "dividend", "divisor"))
heaviside = method(function_of("Heaviside", "input", "values"))
xdivy = method(function_of("Xdivy", "x", "y"))
lerp = method(function_of("Lerp", "input", "end", "weight"))
nan_to_num = method(function_of("NanToNum", "input", nan=0.0, posinf=None, neginf=None))
logit = method(function_of("Logit", "input", eps=None))
floor_div = tensor_floordiv = function_of("FloorDiv", "x", "y")
floor_mod = tensor_mod = function_of("FloorMod", "x", "y")
truncate_div = function_of("TruncateDiv", "x", "y")
truncate_mod = function_of("TruncateMod", "x", "y")
tensor_add = function_of("Add", "x", "y")
tensor_sub = function_of("Sub", "x", "y")
tensor_mul = function_of("Mul", "x", "y")
tensor_div = function_of("RealDiv", "x", "y")
tensor_pow = pows = function_of("Pow", "x", "y")
addn = function_of("AddN", "x")
accumulate_n = function_of("AccumulateNV2", "x")
population_count = function_of("PopulationCount", "input_x")
cast = function_of("Cast", "input", "dtype")
assign = function_of("Assign", "variable", "value")
assign_add = function_of("AssignAdd", "variable", "value")
assign_sub = function_of("AssignSub", "variable", "value")

abs = absolute = _unary("Abs")
neg = negative = _unary("Neg")
sign = sgn = _unary("Sign")
square = _unary("Square")
floor = _unary("Floor")
ceil = _unary("Ceil")
round = _unary("Round")
trunc = _unary("Trunc")
inv = _unary("Inv", "x")
invert = _unary("Invert", "x")
neg_tensor = function_of("Neg", "x")

reciprocal = _of_floats("Reciprocal")
sqrt = _of_floats("Sqrt")
rsqrt = _of_floats("Rsqrt")
exp = _of_floats("Exp")
expm1 = _of_floats("Expm1")
log = _of_floats("Log")
log1p = _of_floats("Log1p")
sin = _of_floats("Sin")
cos = _of_floats("Cos")
tan = _of_floats("Tan")
sinc = _of_floats("Sinc")
asin = arcsin = _of_floats("Asin")
acos = arccos = _of_floats("ACos")
atan = arctan = _of_floats("Atan")
sinh = _of_floats("Sinh")
cosh = _of_floats("Cosh")
tanh = _of_floats("Tanh")
asinh = arcsinh = _of_floats("Asinh")
acosh = arccosh = _of_floats("Acosh")
atanh = arctanh = _of_floats("Atanh")
erf = _of_floats("Erf")
erfc = _of_floats("Erfc")
erfinv = _of_floats("Erfinv")


@method
def positive(input: Tensor) -> Tensor:
    return checked(input)


@method
def subtract(input: Any, other: Any, *, alpha: float = 1) -> Any:
    return sub(input, other if alpha == 1 else alpha * other)


@method
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    names = {None: "Div", "floor": "FloorDiv", "trunc": "TruncateDiv"}
    if rounding_mode not in names:
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}")
    return op(names[rounding_mode], input, other)


divide = div


@method
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Any:
    return op("Addcmul", input, tensor1, tensor2, value)


@method
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Any:
    return op("Addcdiv", input, tensor1, tensor2, value)


@method
def float_power(input: Any, exponent: Any) -> Any:
    return pow(as_tensor(input, mstype.float64), as_tensor(exponent, mstype.float64))


def exp2(input: Tensor) -> Any:
    return pow(2.0, floating(input))


@method
def ldexp(x: Tensor, other: Tensor) -> Any:
    return mul(x, exp2(other))


@method
def log2(input: Tensor) -> Any:
    return log(input) / math.log(2)


@method
def log10(input: Tensor) -> Any:
    return log(input) / math.log(10)


@method
def logaddexp(input: Tensor, other: Tensor) -> Any:
    # Equal infinities have no difference.
    is_same_infinity = op("IsInf", input) & (input == other)
    gap = op("Select", is_same_infinity, 0, sub(input, other))
    return maximum(input, other) + log1p(exp(-abs(gap)))


@method
def logaddexp2(input: Tensor, other: Tensor) -> Any:
    return logaddexp(mul(input, math.log(2)), mul(other, math.log(2))) / math.log(2)


@method
def deg2rad(x: Tensor) -> Any:
    return mul(floating(x), math.pi / 180)


@method
def rad2deg(x: Tensor) -> Any:
    return mul(floating(x), 180 / math.pi)


@method
def frac(x: Tensor) -> Any:
    return fmod(x, 1)


@method
def signbit(input: Tensor) -> Any:
    return op("Less", checked(input), 0)


@method
def copysign(x: Tensor, other: Any) -> Any:
    size = abs(floating(x))
    return op("Select", signbit(as_tensor(other)), -size, size)


def eps(x: Tensor) -> Any:
    bits = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
    if checked(x).dtype.name not in bits:
        raise TypeError(f"eps takes floats, got {x.dtype}")
    return op("OnesLike", x) * 2.0 ** -bits[x.dtype.name]


@method
def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    """Takes a Tensor, or a list or a tuple of them."""
    if min is None and max is None:
        raise ValueError("at least one of min and max must be given")
    if isinstance(input, list | tuple):
        return type(input)(clamp(x, min, max) for x in input)
    result = checked(input) if min is None else maximum(input, min)
    return in_dtype(result if max is None else minimum(result, max), input.dtype)


clip = clamp


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    return clamp(x, clip_value_min, clip_value_max)


def bartlett_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Any:
    return op("BartlettWindow", window_length=window_length, periodic=periodic, dtype=dtype)


def blackman_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Any:
    return op("BlackmanWindow", window_length=window_length, periodic=periodic, dtype=dtype)


def hamming_window(
    window_length: Any,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: Any = None,
) -> Any:
    shape = {"window_length": window_length, "periodic": periodic, "alpha": alpha, "beta": beta}
    return op("HammingWindow", **shape, dtype=dtype)


def hann_window(window_length: Any, periodic: bool = True, *, dtype: Any = None) -> Any:
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype=dtype)
