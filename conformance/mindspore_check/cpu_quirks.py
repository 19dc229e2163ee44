"""Calls on which 2.0.0's CPU kernels say nothing of the GPU kernels that the ops follow.

docs/conformance.md lists them under these names. They count as skipped.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from mindspore_check.call import INTEGERS, Call


def _repeats_an_index(call: Call) -> bool:
    (indices,) = (x.array for x in call.inputs if x.dtype in INTEGERS)
    return len(np.unique(indices)) < len(indices)


def _order_is_open(call: Call) -> bool:
    x = call.inputs[0].array
    if call.op == "Median":
        return bool(len(np.unique(x)) < x.size)
    return call.op != "TopK" or not call.attrs.get("sorted", True)


def _always(_: Call) -> bool:
    return True


# By name: a pattern of ops, and which of their calls.
QUIRKS: dict[str, tuple[str, Callable[[Call], bool]]] = {
    "ignored-flags": (
        "ApplyAdagrad(V2)?|(Sparse)?ApplyMomentum|M(ax|in)imumGrad",
        lambda call: (
            not all(call.attrs.get(name, True) for name in ("update_slots", "grad_x", "grad_y"))
            or call.attrs.get("use_nesterov", False)
            or call.attrs.get("gradient_scale", 1) != 1
        ),
    ),
    "other-formula": ("ApplyAdagradDA|ApplyFtrl|SparseApplyAdagradV2|PSROIPooling", _always),
    "rms-prop-epsilon": ("ApplyRMSProp", lambda call: call.inputs[0].array.size >= 8),
    "repeated-rows": ("SparseApplyAdagrad", _repeats_an_index),
    "cdist-below-1": ("CdistGrad", lambda call: 0 < call.attrs.get("p", 2) < 1),
    "l2-normalize": (
        "L2NormalizeGrad",
        lambda call: "epsilon" in call.attrs or 1 in call.inputs[0].shape,
    ),
    "integer-division": (
        "(Floor|Truncate)?Mod|TruncateDiv|Inv|Reciprocal",
        lambda call: call.inputs[-1].dtype in INTEGERS and not call.inputs[-1].array.all(),
    ),
    "integer-kernels": (
        "SeLU|FractionalMaxPoolWithFixedKsize",
        lambda call: call.inputs[0].dtype in INTEGERS and bool((call.inputs[0].array < 0).any()),
    ),
    "crop": (
        "CropAndResize",
        lambda call: call.attrs.get("method") == "bilinear_v2" or 1 in call.attrs["crop_size"],
    ),
    "unwritten-results": (
        "M(ax|in)imumGradGrad|Median",
        lambda call: call.op != "Median" or call.attrs.get("global_median", False),
    ),
    "no-broadcast": ("NextAfter", lambda call: call.inputs[0].shape != call.inputs[1].shape),
    "scalar-loss": ("BinaryCrossEntropy", lambda call: not call.inputs[0].shape),
    "open-order": (
        "TopK|Unique(WithPad)?|Median",
        _order_is_open,
    ),
}


def quirk_of(call: Call) -> str | None:
    """The name of the first that comes into the call."""
    for name, (ops, applies) in QUIRKS.items():
        if re.fullmatch(ops, call.op) and applies(call):
            return name
    return None
