"""Calls of the ops that have no recipe here. `opserve fuzz` draws them from the schema."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import Opserve
from mindspore_check.call import Call, Tensor
from mindspore_check.schema import Op
from mindspore_check.workloads import read_tensor


def _distances(x: np.ndarray, y: np.ndarray, p: float) -> np.ndarray:
    gaps = x[..., :, None, :] - y[..., None, :, :]
    return np.asarray(np.linalg.norm(gaps, p, axis=-1))


def _made_consistent(call: Call) -> Call:
    """A gradient op takes results of its forward op, which the fuzzer draws freely.

    MindSpore reads those where opserve may work them out again. Its gradients of slices also
    need their bounds counted from the start, as its forward ops' rules pass them on.
    """
    arrays, attrs = [x.array for x in call.inputs], dict(call.attrs)
    if call.op == "CdistGrad":
        arrays[3] = _distances(arrays[1], arrays[2], attrs.get("p", 2))
    elif call.op == "PdistGrad":
        pairs = np.triu_indices(len(arrays[1]), 1)
        arrays[2] = _distances(arrays[1], arrays[1], attrs.get("p", 2))[pairs]
    elif call.op == "L2NormalizeGrad":
        squares = np.square(arrays[0]).sum(tuple(np.ravel(attrs.get("axis", 0))), keepdims=True)
        arrays[1] = arrays[0] / np.sqrt(np.maximum(squares, attrs.get("epsilon", 1e-4)))
    elif call.op == "LayerNormGrad":
        axes = tuple(range(attrs.get("begin_norm_axis", 1) % arrays[0].ndim, arrays[0].ndim))
        arrays[2:4] = arrays[0].var(axes, keepdims=True), arrays[0].mean(axes, keepdims=True)
    elif call.op == "DropoutGrad":
        arrays[1] = arrays[1] > 0
    elif call.op == "SliceGrad":
        attrs["size"] = list(arrays[0].shape)
    elif call.op == "StridedSliceGrad":
        attrs["begin"] = np.mod(attrs["begin"], attrs["shapex"]).tolist()
    return Call(call.op, [Tensor.of(new, x.dtype) for new, x in zip(arrays, call.inputs)], attrs)


def _read_call(path: Path) -> Call:
    workload = json.loads(path.read_text("utf-8"))
    (node,), (case,) = workload["network"]["nodes"], workload["cases"]
    inputs = [read_tensor(case["inputs"][name], path.parent) for name in node["inputs"]]
    return _made_consistent(Call(node["op"], inputs, node.get("attrs", {})))


def draw_legal_calls(opserve: Opserve, op: Op, seed: int, count: int) -> list[Call]:
    """`count` in float32 and as many in int32, for which MindSpore has the most kernels."""
    calls: list[Call] = []
    for dtype in [each for each in ("float32", "int32") if each in op.dtypes] or op.dtypes[:1]:
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--plain", "--backend=cpu", f"--dtype={dtype}", f"--seed={seed}"]
            flags += [f"--calls={count}", f"--keep={folder}/kept", f"--repro={folder}"]
            if not (report := opserve.call("fuzz", op.name, *flags)).get("passed"):
                sys.exit(f"conformance: fuzzing {op.name} in {dtype} fails: {report}")
            calls += map(_read_call, sorted(Path(folder).glob("kept/*.json")))
    return calls
