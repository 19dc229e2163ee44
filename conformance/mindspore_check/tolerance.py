"""How far two right answers may lie apart."""

from __future__ import annotations

import re

import numpy as np

from mindspore_check.call import FLOATS, Call, Outputs
from mindspore_check.cases import has_recipe

_EXACT = re.compile(
    "Abs|Cast|Concat|Flatten|Gather|Identity|MaxPool(3D)?|Maximum|Minimum|Neg|Pad|Padding|ReLU6?|"
    "ReduceMax|ReduceMin|Reshape|ResizeNearestNeighbor|Split|Transpose"
)
_CANCEL_NOTHING = re.compile("Add|BiasAdd|Div|Exp|Mul|Pow|ReduceProd|Sqrt|Square|Sub")
# MindSpore's CPU build runs these in float32 when it is given float64.
_NARROWED = re.compile(".*Pool.*|LayerNorm|Softmax")
_RELATIVE = {"float16": 2**-8, "bfloat16": 2**-7, "float32": 1e-5, "float64": 1e-10}
_SMALLEST_NORMAL = {"float16": 2**-14, "bfloat16": 2**-126, "float32": 2**-126, "float64": 2**-1022}


def tolerance(call: Call, outputs: Outputs) -> dict[str, float]:
    """A workload's `rtol` and `atol`."""
    if not has_recipe(call.op):
        finite = [np.abs(y.array[np.isfinite(y.array)].astype(complex)) for y in outputs.tensors]
        return {"rtol": 1e-4, "atol": 1e-5 * max(float(y.max(initial=1)) for y in finite)}
    y, is_exact = outputs.tensors[0], _EXACT.fullmatch(call.op)
    is_narrowed = y.dtype == "float64" and (outputs.restated or _NARROWED.fullmatch(call.op))
    if y.dtype not in FLOATS or (is_exact and not is_narrowed):
        return {"rtol": 0, "atol": 0}
    rtol = _RELATIVE["float32" if is_narrowed else y.dtype]
    if is_exact or _CANCEL_NOTHING.fullmatch(call.op):
        return {"rtol": rtol, "atol": _SMALLEST_NORMAL[y.dtype]}
    if call.op == "Log":  # MindSpore's is off by some 3e-6 near 1.
        return {"rtol": rtol, "atol": rtol}
    if call.op in ("GeLU", "Sigmoid", "Tanh"):
        return {"rtol": rtol, "atol": rtol / 10}
    # A sum's error follows the size of its terms, which are about 1, and not that of its result.
    return {
        "rtol": rtol,
        "atol": rtol * float(np.abs(y.array[np.isfinite(y.array)]).max(initial=1)),
    }
