"""Each op in MindSpore's own spelling. An attribute that is left out gets MindSpore's default."""

from __future__ import annotations

import importlib
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from mindspore_check.call import Call, Tensor
from mindspore_check.cases import has_recipe
from mindspore_check.schema import Op

Attrs = dict[str, Any]

VERSION: str = ms.__version__
# Synchronous, so that an error belongs to the call that raises it.
ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU", pynative_synchronize=True)
_FAMILIES = "_grad_ops _inner_ops array_ops math_ops nn_ops image_ops random_ops other_ops"
_MODULES = ["", *(f".{family}" for family in _FAMILIES.split())]


class Unsupported(Exception):
    """MindSpore is not asked, as its answer would say nothing about the op."""


def _tuples(value: object) -> object:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _with_bias(y: ms.Tensor, bias: list[ms.Tensor], data_format: str) -> ms.Tensor:
    return ops.BiasAdd(data_format)(y, *bias) if bias else y


def _convolve(op: str, attrs: Attrs, x: ms.Tensor, w: ms.Tensor, *bias: ms.Tensor) -> ms.Tensor:
    """MindSpore takes as attributes the sizes that opserve reads from the weight."""
    data_format = attrs.get("data_format", "NCDHW" if "3D" in op else "NCHW")
    kernel = w.shape[1:-1] if data_format == "NHWC" else w.shape[2:]
    if "Transpose" not in op:
        return _with_bias(getattr(ops, op)(w.shape[0], kernel, **attrs)(x, w), [*bias], data_format)
    channels = w.shape[0], w.shape[1] * attrs.get("group", 1)
    if op == "Conv3DTranspose":
        y = ops.Conv3DTranspose(*channels, kernel, **attrs)(x, w)
    else:  # The primitive is told its output's size, which the layer works out.
        named = {"padding" if name == "pad" else name: value for name, value in attrs.items()}
        layer = nn.Conv2dTranspose(*channels, kernel, **{"pad_mode": "valid", **named})
        layer.weight = ms.Parameter(w)
        y = layer(x)
    return _with_bias(y, [*bias], data_format)


def _apply(op: str, attrs: Attrs, inputs: list[ms.Tensor]) -> ms.Tensor | tuple[ms.Tensor, ...]:
    x = inputs[0]
    if op.startswith("Conv"):
        return _convolve(op, attrs, *inputs)
    if op == "DeformableConv2D":
        bias = inputs[3] if len(inputs) > 3 else None
        return ops.deformable_conv2d(*inputs[:3], bias=bias, **{"strides": (1, 1, 1, 1), **attrs})
    if op == "ResizeBilinear":
        size = attrs.pop("size")
        return ops.ResizeBilinearV2(**attrs)(x, size)
    if op == "MaxPool3D" and attrs.get("ceil_mode") is False:  # Its default is spelt None.
        attrs["ceil_mode"] = None
    if op == "Cast":
        return ops.Cast()(x, ms.bool_ if attrs["dtype"] == "bool" else getattr(ms, attrs["dtype"]))
    if op == "Concat":
        return ops.Concat(**attrs)(inputs)
    if op == "Identity":
        return tuple(map(ops.Identity(), inputs))
    if op == "Gather":
        return ops.Gather()(*inputs, attrs.get("axis", 0))
    if op.startswith("Reduce") or op in ("Reshape", "Transpose"):
        operands = [attrs.pop(name) for name in ("axis", "shape", "perm") if name in attrs]
        return getattr(ops, op)(**attrs)(x, *operands)
    outputs = getattr(ops, op)(**attrs)(*inputs)
    return outputs[0] if op in ("BatchNorm", "LayerNorm") else outputs


def _primitive(name: str) -> Any:  # noqa: ANN401
    for module in _MODULES:
        if found := getattr(importlib.import_module(f"mindspore.ops.operations{module}"), name, 0):
            return found
    raise Unsupported(f"MindSpore {VERSION} has no {name}")


def _attribute(op: Op, name: str, value: Any) -> object:  # noqa: ANN401
    kind = op.attributes.get(name, {}).get("kind")
    if kind == "dtype" and value is not None and not has_recipe(op.name):
        return ms.bool_ if value == "bool" else getattr(ms, value)
    # JSON has one kind of number, and MindSpore refuses an int where it wants a float.
    if kind == "real" and value is not None:
        return float(value)
    return tuple(map(float, value)) if kind == "reals" and value else _tuples(value)


def _their_name(op: Op, attribute: str) -> str:
    return op.attributes.get(attribute, {}).get("mindspore_name") or attribute


def _apply_by_schema(op: Op, call: Call, tensors: list[ms.Tensor]) -> tuple[ms.Tensor, ...]:
    """The outputs that the op always gives, as far as MindSpore shows them."""
    if op.inputs and op.inputs[-1]["name"] == "key":
        raise Unsupported("its results are random")
    updated = {output["updates"] for output in op.outputs}
    given: dict[str, Any] = {}
    for position, (schema, x) in enumerate(zip(op.inputs, tensors)):
        name = schema["name"]
        operand = ms.Parameter(x.copy(), name) if name in updated else x
        given[name] = tuple(tensors[position:]) if schema["is_variadic"] else operand
    for name in op.attributes.keys() & set(op.call):
        given[name] = _attribute(op, name, call.attrs.get(name, op.attributes[name]["default"]))
    settings = {
        _their_name(op, name): _attribute(op, name, value)
        for name, value in call.attrs.items()
        if name not in op.call
    }
    result = _primitive(op.name)(**settings)(*(given[name] for name in op.call if name in given))
    returned = list(result) if isinstance(result, (tuple, list)) else [result]
    if not op.outputs or op.outputs[-1]["is_variadic"]:
        return tuple(returned)
    outputs = []
    for output in op.outputs:
        shown = None if output["is_hidden"] or not returned else returned.pop(0)
        value = given[output["updates"]] if output["updates"] else shown
        if output["is_optional"]:
            break
        if value is None:
            raise Unsupported(f"MindSpore does not return {output['name']}")
        outputs.append(value)
    return tuple(outputs)


def run(op: Op, call: Call) -> list[Tensor]:
    """Raises what MindSpore raises, and may crash the process."""
    if "bfloat16" in (*call.dtypes, call.attrs.get("dtype")):
        raise Unsupported("MindSpore 2.0 has no bfloat16")
    if any(0 in x.shape for x in call.inputs):  # It may leave the result unwritten.
        raise Unsupported("MindSpore is unreliable on empty tensors")
    tensors = [ms.Tensor.from_numpy(x.array) for x in call.inputs]
    if has_recipe(op.name):
        attrs = {_their_name(op, key): _attribute(op, key, x) for key, x in call.attrs.items()}
        result = _apply(call.op, attrs, tensors)
    else:
        result = _apply_by_schema(op, call, tensors)
    arrays = [each.asnumpy() for each in (result if isinstance(result, tuple) else [result])]
    return [Tensor(array.copy(), array.dtype.name) for array in arrays]
