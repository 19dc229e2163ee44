"""The differences from MindSpore that docs/conformance.md lists, under its names.

None of them excuses a call. Each says what opserve must answer instead, if it can by asking
MindSpore an equivalent question.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mindspore_check.call import FLOATS, INTEGERS, Answer, Call, Outputs, Refusal, Tensor, Unable
from mindspore_check.cases import has_recipe
from mindspore_check.cpu_quirks import QUIRKS, quirk_of
from mindspore_check.oracle import Oracle

_PAGE = Path(__file__).parents[2] / "docs/conformance.md"


@dataclass
class Expectation:
    """What opserve must answer. `names` gathers the differences that have come into it."""

    oracle: Oracle
    names: set[str] = field(default_factory=set)

    def ask(self, call: Call) -> Answer:
        if quirk := quirk_of(call):
            return Unable(quirk)
        answer = self.oracle.ask(call)
        # The other differences rest on the arguments that a recipe draws.
        names = _DIFFERENCES if has_recipe(call.op) else ["first-of-batch"]
        for name in names:
            with np.errstate(all="ignore"):
                instead = _DIFFERENCES[name](_Exchange(call, answer, self.ask))
            if instead is not None:
                self.names.add(name)
                return instead
        return answer


@dataclass(frozen=True)
class _Exchange:
    """A call and MindSpore's answer. `ops` and `message` are patterns."""

    call: Call
    answer: Answer
    ask: Callable[[Call], Answer]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [tensor.array for tensor in self.call.inputs]

    def result(self, ops: str) -> Tensor | None:
        if isinstance(self.answer, Outputs) and re.fullmatch(ops, self.call.op):
            return self.answer.tensors[0]
        return None

    def is_refused(self, ops: str, message: str) -> bool:
        return (
            isinstance(self.answer, Refusal)
            and bool(re.fullmatch(ops, self.call.op))
            and bool(re.search(message, self.answer.message))
        )

    def ask_with(self, *arrays: np.ndarray, **attrs: object) -> Answer:
        """Asks again, with other leading inputs or other attributes."""
        inputs = [Tensor.of(new, old.dtype) for new, old in zip(arrays, self.call.inputs)]
        inputs += self.call.inputs[len(inputs) :]
        return self.ask(Call(self.call.op, inputs, self.call.attrs | attrs))

    def amended(self, where: np.ndarray, values: np.ndarray | float) -> Answer | None:
        """MindSpore's result with some elements replaced, unless that changes nothing."""
        assert isinstance(self.answer, Outputs)
        (old,) = self.answer.tensors
        new = Tensor.of(np.where(where, values, old.array), old.dtype)
        if np.array_equal(new.array, old.array, equal_nan=True):
            return None
        return replace(self.answer, tensors=[new])


def _sides(call: Call) -> np.ndarray:
    """The padding before and after each of three axes."""
    padding = np.array(call.attrs.get("padding", 0))
    return np.repeat(padding, 6 // padding.size).reshape(3, 2)


def _converted(answer: Answer, convert: Callable[[Tensor], Tensor]) -> Answer:
    if not isinstance(answer, Outputs):
        return answer
    return replace(answer, tensors=[convert(tensor) for tensor in answer.tensors])


def _in_float32(e: _Exchange) -> Answer:
    inputs = [Tensor.of(array, "float32") for array in e.arrays]
    answer = e.ask(replace(e.call, inputs=inputs))
    return _converted(answer, lambda y: Tensor.of(y.array, e.call.inputs[0].dtype))


def _dtypes(e: _Exchange) -> Answer | None:
    dtypes, first = e.call.dtypes, e.call.inputs[0].dtype
    is_wider = (
        (e.result("Abs|Maximum") and dtypes == {"bool"})
        or (e.result("ReduceMean") and first in INTEGERS)
        or (e.result("MatMul|BatchMatMul") and first == "int16")
        or (e.result("LayerNorm") and len(dtypes) > 1)
        or (e.result("BatchNorm") and not dtypes <= {first, "float32"})
    )
    return Refusal("opserve does not take these dtypes") if is_wider else None


def _widened(e: _Exchange) -> Answer | None:
    is_product = e.result("BatchMatMul") and e.call.dtypes == {"int8"}
    if not is_product and not (e.call.op == "Square" and e.call.dtypes == {"bool"}):
        return None
    answer = e.ask(replace(e.call, inputs=[Tensor.of(array, "int32") for array in e.arrays]))
    return answer if is_product else _converted(answer, lambda y: Tensor.of(y.array, "bool"))


def _first_of_batch(e: _Exchange) -> Answer | None:
    if e.result("Geqrf") and e.arrays[0].ndim > 2:
        batch = e.arrays[0].shape[:-2]
        answers = [e.ask_with(e.arrays[0][index]) for index in np.ndindex(batch)]
    elif e.result("FractionalMaxPoolGrad") and len(e.arrays[0]) > 1:
        batch = e.arrays[0].shape[:1]
        answers = [e.ask_with(*(x[i : i + 1] for x in e.arrays[:3])) for i in range(batch[0])]
    else:
        return None
    parts = [answer.tensors for answer in answers if isinstance(answer, Outputs)]
    if len(parts) < len(answers) or not isinstance(e.answer, Outputs):
        return None
    join = np.stack if e.call.op == "Geqrf" else np.concatenate
    joined = [(join([y.array for y in ys]), ys[0].dtype) for ys in zip(*parts)]
    tensors = [Tensor.of(y.reshape(batch + y.shape[1:]), dtype) for y, dtype in joined]
    return replace(e.answer, tensors=tensors)


def _empty_tensors(e: _Exchange) -> Answer | None:
    y = e.result(".*(Conv|Pool|Resize).*")
    return Refusal("the result would be empty") if y and 0 in y.shape else None


def _pad_mode_case(e: _Exchange) -> Answer | None:
    if not e.is_refused("Conv.*", "'pad_mode' must be .* got '(SAME|VALID)'"):
        return None
    return e.ask_with(pad_mode=e.call.attrs["pad_mode"].lower())


def _conv3d_padding(e: _Exchange) -> Answer | None:
    if not e.is_refused("Conv3D", r"pad \w+ must be in range"):
        return None
    return e.ask_with(np.pad(e.arrays[0], [(0, 0), (0, 0), *_sides(e.call)]), padding=0)


def _pool_padding(e: _Exchange) -> Answer | None:
    if not e.result(".*Pool3D"):
        return None
    is_wide = (_sides(e.call).max(axis=1) >= e.call.attrs.get("kernel_size", 1)).any()
    return Refusal("the padding is as wide as the kernel") if is_wide else None


def _batch_broadcast(e: _Exchange) -> Answer | None:
    if not e.is_refused("BatchMatMul", "cannot be broadcast on CPU/GPU"):
        return None
    try:
        batch = np.broadcast_shapes(*(array.shape[:-2] for array in e.arrays))
    except ValueError:
        return None
    return e.ask_with(*(np.broadcast_to(array, batch + array.shape[-2:]) for array in e.arrays))


def _nan_extremes(e: _Exchange) -> Answer | None:
    if (y := e.result("(Reduce)?M(in|ax)(imum)?")) is None or y.dtype not in FLOATS:
        return None
    # NaN comes out wherever one goes in, which is where the largest of these marks is 1.
    marks = [Tensor.of(np.isnan(array), "float32") for array in e.arrays]
    if not any(mark.array.any() for mark in marks):
        return None
    answer = e.ask(Call(e.call.op.replace("Min", "Max"), marks, e.call.attrs))
    return e.amended(answer.tensors[0].array == 1, np.nan) if isinstance(answer, Outputs) else None


def _max_pool_infinity(e: _Exchange) -> Answer | None:
    if (y := e.result("MaxPool.*")) is None:
        return None
    lowest = np.finfo("float16" if y.dtype == "float16" else "float32").min
    return e.amended(y.array <= lowest, -np.inf)


def _integer_power(e: _Exchange) -> Answer | None:
    if (y := e.result("Pow")) is None or y.dtype in FLOATS:
        return None
    base, exponent = (array.astype(y.dtype) for array in e.arrays)
    is_large = np.abs(base.astype(float)) ** exponent > min(np.iinfo(y.dtype).max, 2**53)
    return e.amended(is_large, base**exponent)


def _float16_positions(e: _Exchange) -> Answer | None:
    return _in_float32(e) if e.result("DeformableConv2D") and "float16" in e.call.dtypes else None


def _division_by_zero(e: _Exchange) -> Answer | None:
    if (y := e.result("Div")) is None or y.dtype not in FLOATS:
        return None
    dividend, divisor = (array.astype(float) for array in e.arrays)
    return e.amended(divisor == 0, dividend / divisor)


def _batch_norm_rank(e: _Exchange) -> Answer | None:
    if not e.is_refused("BatchNorm", r"must be in \[2,4\], but got 5"):
        return None
    shape = e.arrays[0].shape
    answer = e.ask_with(e.arrays[0].reshape(*shape[:2], -1, shape[-1]))
    return _converted(answer, lambda y: Tensor.of(y.array.reshape(shape), y.dtype))


def _layer_norm_axes(e: _Exchange) -> Answer | None:
    rank = e.arrays[0].ndim
    axes = {
        name: axis + rank
        for name, axis in e.call.attrs.items()
        if name.startswith("begin_") and -rank <= axis < -1
    }
    return e.ask_with(**axes) if e.call.op == "LayerNorm" and axes else None


def _depth_dilation(e: _Exchange) -> Answer | None:
    if e.call.op != "Conv3DTranspose" or not isinstance(e.answer, Refusal):
        return None
    dilation = np.ravel(e.call.attrs.get("dilation", 1))
    if dilation.size not in (1, 3) or dilation[0] <= 1:
        return None
    depth, *others = np.resize(dilation, 3).tolist()
    if np.ravel(e.call.attrs.get("output_padding", 0))[0] > 0:
        return Unable("the limit of output_padding follows the dilation")
    # A weight with zeros between its planes.
    x, weight = e.arrays[:2]
    spread = np.zeros((*weight.shape[:2], (weight.shape[2] - 1) * depth + 1, *weight.shape[3:]))
    spread[:, :, ::depth] = weight
    return e.ask_with(x, spread, dilation=[1, *others])


def _kernel_too_large(e: _Exchange) -> Answer | None:
    attrs, x = e.call.attrs, e.arrays[0]
    if not e.result("Conv3D|MaxPool.*") or attrs.get("pad_mode", "").lower() == "same":
        return None
    sizes = np.array(x.shape[1:-1] if attrs.get("data_format") == "NHWC" else x.shape[2:])
    if "padding" in attrs:
        sizes += _sides(e.call).sum(axis=1)
    if attrs.get("ceil_mode"):
        sizes += np.array(attrs.get("stride", 1)) - 1
    kernel = e.arrays[1].shape[2:] if e.call.op == "Conv3D" else attrs.get("kernel_size", 1)
    spans = (np.array(kernel) - 1) * attrs.get("dilation", 1) + 1
    return Refusal("the kernel is too large") if (spans > sizes).any() else None


def _deformable_checks(e: _Exchange) -> Answer | None:
    if not e.result("DeformableConv2D"):
        return None
    if min(e.call.attrs.get("dilations", [1])) < 1:
        return Refusal("a dilation is below 1")
    return Refusal("the batch sizes differ") if len(e.arrays[0]) != len(e.arrays[2]) else None


def _exp_and_log(e: _Exchange) -> Answer | None:
    x = e.arrays[0]
    return e.amended(np.isnan(x) | np.isposinf(x), x) if e.result("Exp|Log") else None


def _gather_range(e: _Exchange) -> Answer | None:
    if e.result("Gather") is None:
        return None
    x, indices = e.arrays
    size = x.shape[e.call.attrs.get("axis", 0)]
    is_outside = ((indices < -size) | (indices >= size)).any()
    return Refusal("an index is out of range") if is_outside else None


def _avg_pool3d_padding(e: _Exchange) -> Answer | None:
    if not e.result("AvgPool3D"):
        return None
    is_wide = (_sides(e.call).sum(axis=1) > e.call.attrs.get("kernel_size", 1)).any()
    return Refusal("the two paddings exceed the kernel") if is_wide else None


def _scalar_transpose(e: _Exchange) -> Answer | None:
    is_scalar = e.is_refused("Transpose", "size must be greater than 0") and not e.arrays[0].shape
    return Outputs(e.call.inputs) if is_scalar and not e.call.attrs["perm"] else None


def _avg_pool3d_divisor(e: _Exchange) -> Answer | None:
    attrs = e.call.attrs
    if attrs.get("count_include_pad", True) or not attrs.get("divisor_override"):
        return None
    return e.ask_with(count_include_pad=True)


def _conv3d_transpose_groups(e: _Exchange) -> Answer | None:
    if not e.is_refused("Conv3DTranspose", "'group' must be int and must = 1"):
        return None
    group, weight = e.call.attrs["group"], e.arrays[1]
    if group < 1 or len(weight) % group:
        return None
    # One group whose weight is zero off the diagonal.
    blocks = np.split(weight, group)
    rows = [
        np.concatenate([block * (i == j) for j in range(group)], axis=1)
        for i, block in enumerate(blocks)
    ]
    return e.ask_with(e.arrays[0], np.concatenate(rows), group=1)


_DIFFERENCES: dict[str, Callable[[_Exchange], Answer | None]] = {
    "dtypes": _dtypes,
    "widened": _widened,
    "first-of-batch": _first_of_batch,
    "empty-tensors": _empty_tensors,
    "pad-mode-case": _pad_mode_case,
    "conv3d-padding": _conv3d_padding,
    "pool-padding": _pool_padding,
    "batch-broadcast": _batch_broadcast,
    "nan-extremes": _nan_extremes,
    "max-pool-infinity": _max_pool_infinity,
    "integer-power": _integer_power,
    "float16-positions": _float16_positions,
    "division-by-zero": _division_by_zero,
    "batch-norm-rank": _batch_norm_rank,
    "layer-norm-axes": _layer_norm_axes,
    "depth-dilation": _depth_dilation,
    "kernel-too-large": _kernel_too_large,
    "deformable-checks": _deformable_checks,
    "exp-and-log": _exp_and_log,
    "gather-range": _gather_range,
    "scalar-transpose": _scalar_transpose,
    "avg-pool3d-padding": _avg_pool3d_padding,
    "avg-pool3d-divisor": _avg_pool3d_divisor,
    "conv3d-transpose-groups": _conv3d_transpose_groups,
}


def check_documented() -> None:
    """Ends the run unless the page lists exactly these differences."""
    section = _PAGE.read_text("utf-8").split("\n## MindSpore\n")[1].split("\n## ")[0]
    section = section.split("\n### Differences\n")[1]
    listed = set(re.findall(r"^\| `([a-z0-9-]+)` \|", section, re.MULTILINE))
    if odd := listed ^ {*_DIFFERENCES, *QUIRKS}:
        sys.exit(f"conformance: {_PAGE.name} and {Path(__file__).name} differ on {sorted(odd)}")
