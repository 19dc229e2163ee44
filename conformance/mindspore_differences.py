"""Recognises the differences from MindSpore that docs/conformance.md lists, by its names."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mindspore_call import FLOATS, INTEGERS, Call, Outputs, Refusal

_PAGE = Path(__file__).parent.parent / "docs/conformance.md"


@dataclass(frozen=True)
class Disagreement:
    call: Call
    answer: Outputs | Refusal
    opserve_error: str | None  # Its message, if opserve refuses the call.

    def only_mindspore_refuses(self, ops: str, message: str) -> bool:
        """`ops` and `message` are patterns, here and below."""
        if not isinstance(self.answer, Refusal) or self.opserve_error is not None:
            return False
        return self._is(ops) and bool(re.search(message, self.answer.message))

    def only_opserve_refuses(self, ops: str, message: str) -> bool:
        if not isinstance(self.answer, Outputs) or self.opserve_error is None:
            return False
        return self._is(ops) and bool(re.search(message, self.opserve_error))

    def values_differ(self, ops: str) -> bool:
        return isinstance(self.answer, Outputs) and self.opserve_error is None and self._is(ops)

    def _is(self, ops: str) -> bool:
        return bool(re.fullmatch(ops, self.call.op))

    @property
    def arrays(self) -> list[np.ndarray]:
        return [tensor.array.astype(np.float64) for tensor in self.call.inputs]

    @property
    def has_nan(self) -> bool:
        return any(np.isnan(array).any() for array in self.arrays)


def _dtypes(d: Disagreement) -> bool:
    return (
        d.only_opserve_refuses("Abs|Maximum", "got bool|bool and bool")
        or (d.only_opserve_refuses("ReduceMean", "dtype") and d.call.dtypes <= {*INTEGERS})
        or d.only_opserve_refuses("MatMul|BatchMatMul", "got int16")
        or d.only_opserve_refuses("LayerNorm|BatchNorm", "must have the dtype of x")
        or d.only_mindspore_refuses("BatchNorm", "type must be same")
    )


def _empty_tensors(d: Disagreement) -> bool:
    outputs = d.answer.tensors if isinstance(d.answer, Outputs) else []
    return any(0 in tensor.shape for tensor in [*d.call.inputs, *outputs]) and (
        d.only_opserve_refuses(".*(Conv|Pool|Resize).*|ReduceM(in|ax)", "")
        or d.only_mindspore_refuses(".*", "")
        or d.values_differ("Reduce.*|Pad|.*MatMul")
    )


def _float16_positions(d: Disagreement) -> bool:
    return d.values_differ("DeformableConv2D") and d.call.dtypes == {"float16"}


def _max_pool_of_minus_infinity(d: Disagreement) -> bool:
    return d.values_differ("MaxPool.*") and bool(np.isneginf(d.arrays[0]).any())


def _integer_power(d: Disagreement) -> bool:
    if not d.values_differ("Pow") or d.call.dtypes & {*FLOATS} or isinstance(d.answer, Refusal):
        return False
    base, exponent = d.arrays
    most = min(np.iinfo(d.answer.tensors[0].dtype).max, 2**53)
    return bool((np.abs(base) ** exponent > most).any())


def _division_by_zero(d: Disagreement) -> bool:
    if not d.values_differ("Div"):
        return False
    x, y = d.arrays
    return bool(((y == 0) & (np.isnan(x) | np.signbit(y))).any())


def _exp_and_log(d: Disagreement) -> bool:
    return "float64" not in d.call.dtypes and (
        (d.values_differ("Exp|Log") and d.has_nan)
        or (d.values_differ("Log") and bool(np.isposinf(d.arrays[0]).any()))
    )


def _gather_range(d: Disagreement) -> bool:
    if not d.only_opserve_refuses("Gather", "indices"):
        return False
    x, indices = d.arrays
    size = x.shape[d.call.attrs.get("axis", 0)]
    return bool(((indices < -size) | (indices >= size)).any())


def _refused(ops: str, message: str) -> Callable[[Disagreement], bool]:
    return lambda d: d.only_mindspore_refuses(ops, message)


_DIFFERENCES: dict[str, Callable[[Disagreement], bool]] = {
    "dtypes": _dtypes,
    "pad-mode-case": _refused("Conv.*", "'pad_mode' must be .* got '(SAME|VALID)'"),
    "conv3d-padding": _refused("Conv3D", r"pad \w+ must be in range"),
    "batch-broadcast": _refused("BatchMatMul", "cannot be broadcast on CPU/GPU"),
    "nan-extremes": lambda d: d.values_differ("M(in|ax)imum|ReduceM(in|ax)") and d.has_nan,
    "max-pool-infinity": _max_pool_of_minus_infinity,
    "integer-power": _integer_power,
    "float16-positions": _float16_positions,
    "division-by-zero": _division_by_zero,
    "batch-norm-rank": _refused("BatchNorm", r"must be in \[2,4\], but got 5"),
    "layer-norm-axes": _refused("LayerNorm", r"should be in the range \[-1, \d\), but got -"),
    "avg-pool3d-divisor": _refused("AvgPool3D", "count_include_pad == False && divisor_override"),
    "conv3d-transpose": _refused("Conv3DTranspose", "'group' must be int and must = 1|the depth"),
    "scalar-transpose": _refused("Transpose", "size must be greater than 0"),
    "exp-and-log": _exp_and_log,
    "gather-range": _gather_range,
    "empty-tensors": _empty_tensors,
}


def name_of(disagreement: Disagreement) -> str | None:
    """The listed difference that explains it, if one does."""
    return next((name for name, fits in _DIFFERENCES.items() if fits(disagreement)), None)


def check_documented() -> None:
    """Ends the run unless the page lists exactly the differences that are recognised here."""
    section = _PAGE.read_text("utf-8").split("\n## MindSpore\n")[1].split("\n## ")[0]
    listed = set(re.findall(r"^\| `([a-z0-9-]+)` \|", section, re.MULTILINE))
    if odd := listed ^ _DIFFERENCES.keys():
        sys.exit(f"conformance: {_PAGE.name} and {Path(__file__).name} differ on {sorted(odd)}")
