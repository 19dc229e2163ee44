"""Calls of the ops that have no recipe here. `opserve fuzz` draws them from the schema."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from common import Opserve
from mindspore_check.call import Call
from mindspore_check.schema import Op
from mindspore_check.workloads import read_tensor


def _read_call(path: Path) -> Call:
    workload = json.loads(path.read_text("utf-8"))
    (node,), (case,) = workload["network"]["nodes"], workload["cases"]
    inputs = [read_tensor(case["inputs"][name], path.parent) for name in node["inputs"]]
    return Call(node["op"], inputs, node.get("attrs", {}))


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
