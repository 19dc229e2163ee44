"""The commonest of `mindspore.numpy`. Python's numbers become int32 and float32."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, as_tensor, mstype
from opserve.mindspore._shapes import check_int, check_ints, check_tensor, run, run_many
from opserve.mindspore.common.dtype import *  # noqa: F403
from opserve.mindspore.ops.function import (
    creation_func,
    diagonal_func,
    join_func,
    random_func,
    search_func,
    shape_func,
)

pi, e, inf, nan = math.pi, math.e, math.inf, math.nan
int_, float_ = mstype.int32, mstype.float32


def __getattr__(name: str) -> Any:
    raise AttributeError(f"opserve lacks mindspore.numpy.{name}")


def _dtype(given: Any, default: mstype.Type = mstype.float32) -> mstype.Type:
    if given is None:
        return default
    return int_ if given is int else float_ if given is float else mstype.as_dtype(given)


def asarray(a: Any, dtype: Any = None) -> Tensor:
    if isinstance(a, list | tuple) and builtins.any(isinstance(x, Tensor) for x in a):
        a = stack([asarray(x, dtype) for x in a])
    if isinstance(a, Tensor):
        return as_tensor(a, _dtype(dtype, a.dtype))
    own = Tensor(a).dtype
    narrow = {mstype.int64: int_, mstype.float64: float_}.get(own, own)
    return Tensor(a, _dtype(dtype, narrow))


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    x = asarray(obj, dtype)
    if check_int(ndmin, "ndmin") > x.ndim:
        return reshape(x, (1,) * (ndmin - x.ndim) + x.shape)
    return x.copy() if copy else x


def copy(a: Any) -> Tensor:
    return array(a)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return shape_func.broadcast_to(asarray(fill_value, dtype), check_ints(shape, "shape", 0))


def zeros(shape: Any, dtype: Any = float_) -> Tensor:
    return creation_func.zeros(shape, _dtype(dtype))


def ones(shape: Any, dtype: Any = float_) -> Tensor:
    return creation_func.ones(shape, _dtype(dtype))


def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    like = asarray(a)
    return full(like.shape if shape is None else shape, fill_value, _dtype(dtype, like.dtype))


def zeros_like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, shape)


empty, empty_like = zeros, zeros_like


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    first, last = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    values = creation_func.arange(first, last if (last - first) * step >= 0 else first, step)
    is_real = values.dtype.is_floating or isinstance(last, float)
    return as_tensor(values, _dtype(dtype, float_ if is_real else int_))


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None
) -> Tensor:
    ends = [as_tensor(x, mstype.float64) for x in (start, stop)]
    values = creation_func.linspace(
        ends[0], ends[1], builtins.max(check_int(num, "num", 0) + (not endpoint), 1)
    )
    return as_tensor(values[:num], _dtype(dtype))


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float_) -> Tensor:
    return triu(tri(N, M, k, dtype), k)


def identity(n: int, dtype: Any = float_) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float_) -> Tensor:
    return tril(ones((N, N if M is None else M), dtype), k)


def tril(m: Any, k: int = 0) -> Tensor:
    return run("Tril", asarray(m), diagonal=k)


def triu(m: Any, k: int = 0) -> Tensor:
    return run("Triu", asarray(m), diagonal=k)


def diag(v: Tensor, k: int = 0) -> Tensor:
    if check_tensor(v, "v").ndim not in (1, 2):
        raise ValueError(f"v must be a vector or a matrix, got shape {v.shape}")
    return diagonal_func.diag_embed(v, k) if v.ndim == 1 else diagonal_func.diagonal(v, k)


def reshape(x: Tensor, new_shape: Any) -> Tensor:
    return run("Reshape", check_tensor(x, "x"), shape=check_ints(new_shape, "new_shape"))


def expand_dims(a: Tensor, axis: int) -> Tensor:
    return run("ExpandDims", check_tensor(a, "a"), axis=axis)


def concatenate(arrays: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    return join_func.cat([x.ravel() if axis is None else x for x in arrays], axis or 0)


def stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    return join_func.stack(list(arrays), axis)


def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return concatenate([asarray(arr), asarray(values)], axis)


def array_split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return list(join_func.tensor_split(x, indices_or_sections, axis))


def split(x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if isinstance(indices_or_sections, int):
        return list(run_many("Split", x, axis=axis, output_num=indices_or_sections))
    return array_split(x, indices_or_sections, axis)


def flip(m: Tensor, axis: Any = None) -> Tensor:
    return shape_func.reverse(m, range(m.ndim) if axis is None else check_ints(axis, "axis"))


def roll(a: Tensor, shift: Any, axis: Any = None) -> Tensor:
    shifts, axes = np.broadcast_arrays(check_ints(shift, "shift"), 0 if axis is None else axis)
    return (
        shape_func.roll(a, shifts.sum(), None) if axis is None else shape_func.roll(a, shifts, axes)
    )


def rot90(a: Tensor, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    return shape_func.rot90(a, k, axes)


def tile(a: Tensor, reps: Any) -> Tensor:
    times = check_ints(reps, "reps")
    return run("Tile", a, multiples=(1,) * (check_tensor(a, "a").ndim - len(times)) + times)


def take_along_axis(arr: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    if axis is None:
        return take_along_axis(arr.ravel(), indices, 0)
    sizes = list(arr.shape)
    sizes[axis] = 1
    index = shape_func.broadcast_to(indices, np.broadcast_shapes(tuple(sizes), indices.shape))
    return run("GatherD", arr, index, dim=axis)


def unique(x: Tensor, return_inverse: bool = False) -> Any:
    values, inverse = search_func.unique(check_tensor(x, "x").ravel())
    return (values, inverse) if return_inverse else values


def randint(
    minval: int, maxval: int | None = None, shape: Any = None, dtype: Any = mstype.int32
) -> Any:
    low, high = (0, minval) if maxval is None else (minval, maxval)
    sizes = (1,) if shape is None else (shape,) if isinstance(shape, int) else shape
    return random_func.randint(low, high, sizes, dtype=dtype)


def where(condition: Any, x: Any, y: Any) -> Tensor:
    sides = [asarray(x), asarray(y)]
    kinds = [mstype.dtype_to_nptype(side.dtype) for side in sides]
    floats = [side.dtype for side in sides if side.dtype.is_floating]
    dtype = floats[0] if len(floats) == 1 else mstype.as_dtype(np.promote_types(*kinds))
    return run(
        "onnx.Where", asarray(condition, mstype.bool_), *(as_tensor(x, dtype) for x in sides)
    )


meshgrid = shape_func.meshgrid
broadcast_to, moveaxis, ravel = shape_func.broadcast_to, shape_func.moveaxis, shape_func.ravel
flipud, fliplr = shape_func.flipud, shape_func.fliplr
hstack, vstack, dstack = join_func.hstack, join_func.vstack, join_func.dstack
column_stack, diagflat = join_func.column_stack, diagonal_func.diagflat


def _method(name: str, **renamed: str) -> Callable[..., Any]:
    """The function whose further arguments are those of a method, some under other names."""

    def function(a: Any, *arguments: Any, **keywords: Any) -> Any:
        given = {renamed.get(keyword, keyword): value for keyword, value in keywords.items()}
        return getattr(asarray(a), name)(*arguments, **given)

    return function


def transpose(a: Tensor, axes: Any = None) -> Tensor:
    return as_tensor(check_tensor(a, "a").transpose(axes))


squeeze = _method("squeeze")
repeat = _method("repeat")
take = _method("take")
choose = _method("choose")
searchsorted = _method("searchsorted")
diagonal = _method("diagonal")
trace = _method("trace")
sum = _method("sum")
cumsum = _method("cumsum")
argmax = _method("argmax")
argmin = _method("argmin")
ptp = _method("ptp")
swapaxes = _method("swapaxes", axis1="axis0", axis2="axis1")
max = amax = _method("max")
min = amin = _method("min")
mean = _method("mean", keepdims="keep_dims")
clip = _method("clip", xmin="min", xmax="max")
matmul = _method("matmul")


def _elementwise(name: str, is_real: bool = False) -> Callable[..., Tensor]:
    """With `is_real`, integers become float32 first."""

    def function(*operands: Any, dtype: Any = None) -> Tensor:
        inputs = [asarray(x) for x in operands]
        if is_real:
            inputs = [x if x.dtype.is_floating else x.astype(float_) for x in inputs]
        result = run(name, *inputs)
        return as_tensor(result, _dtype(dtype, result.dtype))

    return function


add = _elementwise("Add")
subtract = _elementwise("Sub")
multiply = _elementwise("Mul")
floor_divide = _elementwise("FloorDiv")
power = _elementwise("Pow")
negative = _elementwise("Neg")
square = _elementwise("Square")
maximum = _elementwise("Maximum")
minimum = _elementwise("Minimum")
equal = _elementwise("Equal")
not_equal = _elementwise("NotEqual")
less = _elementwise("Less")
less_equal = _elementwise("LessEqual")
greater = _elementwise("Greater")
greater_equal = _elementwise("GreaterEqual")
logical_and = _elementwise("LogicalAnd")
logical_or = _elementwise("LogicalOr")
logical_not = _elementwise("LogicalNot")
abs = absolute = _elementwise("Abs")
mod = remainder = _elementwise("FloorMod")
divide = true_divide = _elementwise("Div", is_real=True)
sqrt = _elementwise("Sqrt", is_real=True)
exp = _elementwise("Exp", is_real=True)
log = _elementwise("Log", is_real=True)
sin = _elementwise("Sin", is_real=True)
cos = _elementwise("Cos", is_real=True)
tan = _elementwise("Tan", is_real=True)
tanh = _elementwise("Tanh", is_real=True)
floor = _elementwise("Floor", is_real=True)
ceil = _elementwise("Ceil", is_real=True)
isnan = _elementwise("IsNan", is_real=True)
isinf = _elementwise("IsInf", is_real=True)
isfinite = _elementwise("IsFinite", is_real=True)
