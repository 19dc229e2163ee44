"""Random calls of the commonest ops. Most keep to their rules, and some are then spoilt."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from common import Json
from mindspore_check.call import DTYPES, FLOATS, INDICES, NUMBERS, Call, Tensor
from mindspore_check.draw import Draw
from mindspore_check.schema import Op

_SPOILT = 0.12  # The chance of spoiling an attribute, and again of spoiling an input.

_WITHOUT_NAN = ("ReLU", "ReLU6", "SoftShrink")  # MindSpore gives 0 for it, and opserve NaN.

Drawn = tuple[list[Tensor], dict[str, Any]]


def _padding(d: Draw, rank: int, most: int) -> dict[str, Any]:
    mode = d.choice(["valid", "same", "pad", "pad"])
    if mode == "pad":
        return {"pad_mode": mode, **d.some(padding=d.per_axis(2 * rank, 0, most))}
    return d.some(pad_mode=mode.upper() if d.chance(0.1) else mode)


def _in_format(shape: list[int], attrs: dict[str, Any]) -> list[int]:
    return [shape[0], *shape[2:], shape[1]] if attrs.get("data_format") == "NHWC" else shape


def _image_format(d: Draw, rank: int) -> str:
    return "NCDHW" if rank == 3 else d.choice(["NCHW", "NCHW", "NHWC"])


def _convolution(d: Draw, op: Op) -> Drawn:
    rank, transposed, dtype = 3 if "3D" in op.name else 2, "Transpose" in op.name, d.dtype(FLOATS)
    attrs = _padding(d, rank, 2) | d.some(
        stride=d.per_axis(rank, 1, 3),
        dilation=d.per_axis(rank, 1, 2),
        group=d.choice([1, 1, 2, 3]),
    )
    if not transposed:
        attrs |= d.some(data_format=_image_format(d, rank))
    elif rank == 3 and attrs.get("pad_mode") == "pad":
        attrs |= d.some(output_padding=d.per_axis(3, 0, 1))
    if op.name == "Conv3DTranspose" and d.chance(0.9):  # Dilation in depth is an error.
        attrs["dilation"] = [1, *d.integers(2, 1, 2)]
    elif d.chance(0.1):  # A step for every axis, which only Conv2D takes.
        attrs[d.choice(["stride", "dilation"])] = d.integers(rank + 2, 1, 2)
    group, reads, writes = attrs.get("group", 1), d.size(3), d.size(3)
    x = [d.randint(1, 2), group * reads, *d.integers(rank, *((1, 5) if transposed else (4, 10)))]
    weight = [group * reads, writes] if transposed else [group * writes, reads]
    # MindSpore refuses a Conv3D with as much padding as kernel.
    least = np.max(attrs.get("padding", 0)) + 1 if op.name == "Conv3D" and d.chance(0.8) else 1
    weight += d.integers(rank, least, 6 - rank)
    shapes = [_in_format(x, attrs), _in_format(weight, attrs)] + [[group * writes]] * d.flag()
    return [d.tensor(shape, dtype) for shape in shapes], attrs


def _deformable(d: Draw, op: Op) -> Drawn:
    dtype, kernel, padding = d.dtype(FLOATS), d.integers(2, 1, 3), d.integers(4, 0, 2)
    strides, dilations = [1, 1, *d.integers(2, 1, 2)], [1, 1, *d.integers(2, 1, 2)]
    attrs: dict[str, Any] = {"kernel_size": kernel, "padding": padding, "strides": strides}
    attrs |= d.some(
        dilations=dilations,
        groups=d.randint(1, 2),
        deformable_groups=d.randint(1, 3),
        modulated=True,
    )
    groups, offset_groups = attrs.get("groups", 1), attrs.get("deformable_groups", 1)
    batch, image, writes = d.randint(1, 2), d.integers(2, 5, 9), groups * d.size(3)
    reads = math.lcm(groups, offset_groups) * d.randint(1, 3)
    spans = (np.array(kernel) - 1) * attrs.get("dilations", [1] * 4)[2:] + 1
    sizes = (image + np.reshape(padding, (2, 2)).sum(1) - spans) // strides[2:] + 1
    offsets = d.tensor([batch, 3 * offset_groups * math.prod(kernel), *sizes], dtype, scale=2)
    if d.chance(0.3):  # Samples then fall exactly on cells and borders.
        offsets = Tensor.of(np.round(offsets.array * 2) / 2, dtype)
    x, weight = [batch, reads, *image], [writes, reads // groups, *kernel]
    bias = [d.tensor([writes], dtype)] * d.flag()
    return [d.tensor(x, dtype), d.tensor(weight, dtype), offsets, *bias], attrs


def _pool(d: Draw, op: Op) -> Drawn:
    rank = 3 if "3D" in op.name else 2
    attrs = d.some(stride=d.per_axis(rank, 1, 3), data_format=_image_format(d, rank))
    attrs |= (
        _padding(d, 3, d.choice([1, 1, 2]))
        if rank == 3
        else d.some(pad_mode=d.choice(["valid", "SAME"]))
    )
    if attrs.get("pad_mode") == "pad":
        attrs |= {"kernel_size": d.per_axis(3, 2, 4), **d.some(ceil_mode=d.flag())}
        if d.chance(0.15):  # An amount for each axis, which only MaxPool3D takes.
            attrs["padding"] = d.integers(3, 0, 1)
    else:
        attrs |= d.some(kernel_size=d.per_axis(rank, 1, 4))
    if op.name == "AvgPool3D":
        attrs |= d.some(count_include_pad=d.flag(), divisor_override=d.choice([0, 0, 0, 5]))
    shape = [d.randint(1, 2), d.size(3), *d.integers(rank, 3, 9)]
    shape, dtype = _in_format(shape, attrs), d.dtype(FLOATS)
    x = (
        d.wild_tensor(shape, dtype, nan=False)
        if op.name.startswith("Max")
        else d.tensor(shape, dtype)
    )
    return [x], attrs


def _batch_norm(d: Draw, op: Op) -> Drawn:
    dtype, shape = d.dtype(FLOATS), d.shape(4, 4) if d.flag() else d.shape(2, 5)
    attrs = d.some(epsilon=d.choice([1e-5, 1e-3, 1.0]), data_format=_image_format(d, 2))
    vector, kept = shape[1:2], d.choice([dtype, "float32"])
    statistics = [d.tensor(vector, kept) for _ in range(3)]
    variance = d.uniform_tensor(vector, kept, 0, d.choice([1e-3, 2]))
    return [d.tensor(_in_format(shape, attrs), dtype), *statistics, variance], attrs


def _layer_norm(d: Draw, op: Op) -> Drawn:
    dtype, shape = d.dtype(FLOATS), [*d.shape(1, 3), d.size() + 1]
    first, second = d.choices([*range(-1, len(shape))] * 9 + [-2], k=2)
    attrs = d.some(
        begin_norm_axis=first,
        begin_params_axis=first if d.flag() else second,
        epsilon=d.choice([1e-7, 1e-5, 0.1, 2.5]),
    )
    parameters = shape[attrs.get("begin_params_axis", 1) :]
    # MindSpore's variance is a difference of two squares, so keep neighbours well apart.
    zigzag = np.resize([-1, 2], shape) + d.numpy().normal(0, 0.3, shape)
    return [Tensor.of(zigzag, dtype), *(d.tensor(parameters, dtype) for _ in range(2))], attrs


def _softmax(d: Draw, op: Op) -> Drawn:
    shape = d.shape(1)
    axis = d.axis(len(shape))
    attrs = d.some(axis=[axis] if d.chance(0.2) else axis)
    return [d.tensor(shape, d.dtype(FLOATS), d.choice([1, 200]))], attrs


def _broadcastable(d: Draw, shape: list[int]) -> list[int]:
    if d.flag():
        return shape
    return [1 if d.chance(0.3) else size for size in shape[d.randint(0, len(shape)) :]]


def _product(d: Draw, op: Op) -> Drawn:
    dtype = d.dtype([*FLOATS, "int32", "int64", *(["int8"] if op.name == "BatchMatMul" else [])])
    attrs: dict[str, Any] = {}
    batch = d.integers(d.randint(0, 2), 1, 3) if op.name == "BatchMatMul" else []
    rows, inner, columns = d.size(9), d.size(9), d.size(9)
    inputs = []
    for name, matrix in ("transpose_a", [rows, inner]), ("transpose_b", [inner, columns]):
        attrs |= d.some(**{name: d.flag()})
        leading = _broadcastable(d, batch) if d.flag() else batch
        inputs.append(d.tensor(leading + (matrix[::-1] if attrs.get(name) else matrix), dtype))
    return inputs, attrs


def _bias_add(d: Draw, op: Op) -> Drawn:
    dtype, shape = d.dtype(NUMBERS), d.shape(2)
    attrs = d.some(data_format=d.choice(["NCHW", "NHWC", "NCDHW" if len(shape) == 5 else "NCHW"]))
    return [d.tensor(_in_format(shape, attrs), dtype), d.tensor(shape[1:2], dtype)], attrs


def _reduction(d: Draw, op: Op) -> Drawn:
    dtype, shape = d.dtype(op.dtypes), d.shape()
    rank = max(len(shape), 1)
    axes = [d.axis(rank) for _ in range(d.randint(0, min(rank, 3)))]
    attrs = d.some(axis=axes[0] if len(axes) == 1 and d.flag() else axes, keep_dims=d.flag())
    # Whether a product overflows depends on its order.
    if op.name == "ReduceProd" and dtype in FLOATS:
        signs = d.numpy().choice([-1, 1], shape)
        return [Tensor.of(signs * np.exp(d.numpy().normal(0, 0.05, shape)), dtype)], attrs
    is_extreme = op.name in ("ReduceMin", "ReduceMax")
    return [d.wild_tensor(shape, dtype) if is_extreme else d.tensor(shape, dtype)], attrs


def _attribute(d: Draw, schema: Json) -> object:
    """A plain value that the attribute accepts."""
    if schema["choices"]:
        return d.choice(schema["choices"])
    if schema["kind"] in ("boolean", "flag"):
        return d.flag()
    low = -math.inf if schema["min"] is None else schema["min"]
    high = math.inf if schema["max"] is None else schema["max"]
    is_real = schema["kind"].startswith("real")
    plain = [0.0, 0.25, 1.0, 1.5, -0.75] if is_real else [0, 1, 2, 3, -1]
    numbers = [x for x in plain if low <= x <= high and not (x == low and schema["excludes_min"])]
    numbers = numbers or [high if high < math.inf else low + 1]
    if schema["kind"] in ("integer", "real"):
        return d.choice(numbers)
    return d.choices(numbers, k=schema["count"] or d.randint(1, 3))


def _elementwise(d: Draw, op: Op) -> Drawn:
    count, promotes = len(op.inputs), any(x["role"] == "mixed" for x in op.inputs)
    if promotes and d.chance(0.35):
        dtypes = d.choices(op.dtypes, k=count)
    else:
        dtypes = [d.dtype(NUMBERS if promotes else op.dtypes)] * count
    shape, nan = d.shape(), op.name not in _WITHOUT_NAN
    inputs = [
        d.wild_tensor(
            _broadcastable(d, shape) if count > 1 else shape,
            dtype if dtype in x["dtypes"] or not x["dtypes"] else x["dtypes"][-1],
            nan,
        )
        for x, dtype in zip(op.inputs, dtypes)
    ]
    if op.name == "Pow" and dtypes[1] not in FLOATS:  # MindSpore leaves 0 to a negative power open.
        inputs[1] = d.uniform_tensor(inputs[1].shape, dtypes[1], 0, 5)
    attrs = {
        name: _attribute(d, schema)
        for name, schema in op.attributes.items()
        if schema["required"] or d.chance(0.85)
    }
    return inputs, attrs


def _cast(d: Draw, op: Op) -> Drawn:
    source, target = d.choices(DTYPES, k=2)
    if source in FLOATS and "int" in target:  # MindSpore leaves what is out of range open.
        x = d.uniform_tensor(d.shape(), source, -0.9 if target[0] == "u" else -120, 120)
    else:
        x = d.wild_tensor(d.shape(), source)
    return [x], {"dtype": target}


def _anything(d: Draw, shape: list[int]) -> Tensor:
    return d.wild_tensor(shape, d.choice(DTYPES))


def _one_input(d: Draw, op: Op) -> Drawn:
    return [_anything(d, d.shape())], {}


def _pad_last_axis(d: Draw, op: Op) -> Drawn:
    return [_anything(d, [*d.shape(1, 4), 1])], d.some(pad_dim_size=d.size(9))


def _pad(d: Draw, op: Op) -> Drawn:
    shape = d.shape(1)
    return [_anything(d, shape)], {"paddings": [d.integers(2, 0, 2) for _ in shape]}


def _concat(d: Draw, op: Op) -> Drawn:
    dtype, shape, inputs = d.choice(DTYPES), d.shape(1), []
    attrs = d.some(axis=d.axis(len(shape)))
    for _ in range(d.randint(1, 4)):
        shape[attrs.get("axis", 0)] = d.size()
        inputs.append(d.wild_tensor(shape, dtype))
    return inputs, attrs


def _split(d: Draw, op: Op) -> Drawn:
    shape = d.shape(1)
    attrs = d.some(axis=d.axis(len(shape)), output_num=d.randint(1, 4))
    shape[attrs.get("axis", 0)] *= attrs.get("output_num", 1)
    return [_anything(d, shape)], attrs


def _reshape(d: Draw, op: Op) -> Drawn:
    shape = d.shape()
    target = d.sample(shape, len(shape))
    if d.flag():
        target[:2] = [math.prod(target[:2])]
    if target and d.flag():
        target[d.axis(len(target))] = -1
    return [_anything(d, shape)], {"shape": target}


def _transpose(d: Draw, op: Op) -> Drawn:
    shape = d.shape(0 if d.chance(0.2) else 1)
    rank = len(shape)
    perm = [axis - rank * d.chance(0.2) for axis in d.sample(range(rank), rank)]
    return [_anything(d, shape)], {"perm": perm}


def _gather(d: Draw, op: Op) -> Drawn:
    shape = d.shape(1, 4)
    attrs = d.some(axis=d.axis(len(shape)))
    size = shape[attrs.get("axis", 0)]
    low, high = d.choice([(0, size)] * 4 + [(-size, size), (-size - 1, size + 1)])
    indices = Tensor.of(d.numpy().integers(low, high, d.shape(0, 3)), d.choice(INDICES))
    return [_anything(d, shape), indices], attrs


def _resize(d: Draw, op: Op) -> Drawn:
    attrs = {"size": [d.size(14), d.size(14)], **d.some(align_corners=d.flag())}
    if op.name == "ResizeBilinear":
        attrs |= d.some(half_pixel_centers=d.chance(0.1 if attrs.get("align_corners") else 0.6))
    shape = [*d.integers(2, 1, 3), d.size(9), d.size(9)]
    return [d.tensor(shape, d.dtype(op.dtypes))], attrs


Drawer = Callable[[Draw, Op], Drawn]

_RECIPES: dict[Drawer, str] = {
    _convolution: "Conv2D Conv2DTranspose Conv3D Conv3DTranspose",
    _elementwise: "Abs Add Div Exp GeLU Log Maximum Minimum Mul Neg Pow ReLU ReLU6 Sigmoid "
    "SoftShrink Sqrt Square Sub Tanh",
    _product: "BatchMatMul MatMul",
    _pool: "AvgPool AvgPool3D MaxPool MaxPool3D",
    _reduction: "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    _softmax: "LogSoftmax Softmax",
    _deformable: "DeformableConv2D",
    _batch_norm: "BatchNorm",
    _layer_norm: "LayerNorm",
    _bias_add: "BiasAdd",
    _cast: "Cast",
    _one_input: "Identity Flatten",
    _pad_last_axis: "Padding",
    _pad: "Pad",
    _concat: "Concat",
    _split: "Split",
    _reshape: "Reshape",
    _transpose: "Transpose",
    _gather: "Gather",
    _resize: "ResizeNearestNeighbor ResizeBilinear",
}
_BY_NAME = {name: drawer for drawer, names in _RECIPES.items() for name in names.split()}

# Attributes that are left to workload files and MindSpore's own tests. Most restate a shape.
NEVER_DRAWN = {
    "BatchNorm": "is_training momentum",
    "Conv2D": "kernel_size mode out_channel",
    "Conv2DTranspose": "data_format input_sizes kernel_size mode out_channel pad_list",
    "Conv3D": "kernel_size mode out_channel",
    "Conv3DTranspose": "data_format in_channel kernel_size mode out_channel",
    "Gather": "batch_dims",
    "ReduceSum": "skip_mode",
}


def has_recipe(op: str) -> bool:
    return op in _BY_NAME


def _spoil_attribute(d: Draw, value: object) -> object:
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, float)):
        return d.choice([value * 0, -value - 1, value + 1, value + 7])
    if isinstance(value, list) and value:
        if d.chance(0.3):
            return d.choice([value[:-1], value + value[-1:]])
        spoilt, index = copy.copy(value), d.axis(len(value))
        spoilt[index] = _spoil_attribute(d, value[index])
        return spoilt
    if value in ("valid", "same", "pad"):
        return d.choice(["valid", "same", "pad", "full"])
    return value


def _spoil_input(d: Draw, tensor: Tensor) -> Tensor:
    shape = list(tensor.shape)
    if d.chance(0.25):  # Whole numbers that every dtype holds.
        return Tensor.of(d.numpy().integers(0, 3, shape), d.choice(DTYPES))
    if not shape or d.chance(0.4):
        shape = d.choice([shape[1:], [*shape, 2]])
    else:
        shape[d.axis(len(shape))] += 1
    return Tensor.of(np.resize(tensor.array, shape), tensor.dtype)


def draw_call(op: Op, seed: int, index: int) -> Call:
    """Depends on nothing but its arguments."""
    d = Draw(f"{op.name} {seed} {index}")
    inputs, attrs = _BY_NAME[op.name](d, op)
    if attrs and d.chance(_SPOILT):
        name = d.choice(list(attrs))
        attrs[name] = _spoil_attribute(d, attrs[name])
    elif d.chance(_SPOILT):
        place = d.axis(len(inputs))
        inputs[place] = _spoil_input(d, inputs[place])
    return Call(op.name, inputs, attrs)
