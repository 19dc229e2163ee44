"""Holds workload files to MindSpore: runs their networks on it, node by node."""

from __future__ import annotations

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np

from common import Json
from mindspore_check.call import FLOATS, Answer, Call, Refusal, Tensor, Unable, column_of
from mindspore_check.differences import Expectation
from mindspore_check.oracle import Oracle
from mindspore_check.schema import Catalogue

Tensors = dict[str, Tensor]


class Skip(Exception):
    """MindSpore cannot judge the file."""


class Refused(Exception):
    """MindSpore refuses the last node that it was given."""


def read_tensor(entry: Json, folder: Path) -> Tensor:
    size, init = math.prod(entry["shape"]), entry.get("init", {})
    kind = init.get("kind", "").lower().removesuffix("s")
    if "file" in entry:
        values = np.load(folder / entry["file"])
    elif "values" in entry or size == 0:
        values = np.array([float(value) for value in entry.get("values", [])])
    elif kind == "arange":
        values = np.arange(size)
    elif kind in ("zero", "one", "constant"):
        values = np.full(size, init.get("value", kind == "one"))
    else:
        raise Skip("its tensors are random")
    return Tensor.of(values.reshape(entry["shape"]), entry["dtype"])


def _mismatch(got: Tensor, entry: Json, folder: Path, workload: Json) -> str | None:
    if (got.dtype, list(got.shape)) != (entry["dtype"], entry["shape"]):
        return f"MindSpore gives {got}"
    if not entry.keys() & {"file", "values", "init"}:
        return None
    want = read_tensor(entry, folder).array
    close = got.array == want
    if got.dtype in FLOATS:
        rtol, atol = workload.get("rtol", 1e-5), workload.get("atol", 1e-8)
        close = np.isclose(np.float64(got.array), np.float64(want), rtol, atol, equal_nan=True)
    if close.all():
        return None
    at = int(np.argmin(close))
    return f"element {at} is {want.flat[at]}, and MindSpore gives {got.array.flat[at]}"


class _Replay:
    """One workload file on MindSpore. `answers` has those of its nodes so far."""

    def __init__(self, ops: Catalogue, oracle: Oracle | Expectation, path: Path) -> None:
        self._ops, self._oracle, self._folder = ops, oracle, path.parent
        self._workload = json.loads(path.read_text("utf-8-sig"))
        self._network = self._workload["network"]
        self.answers: list[Answer] = []

    def fault(self) -> str | None:
        """How the file differs from MindSpore, if it does."""
        wants_error = "error" in self._workload
        if "nodes" not in self._network or any(
            node["op"] not in self._ops for node in self._network["nodes"]
        ):
            raise Skip("it has other ops")
        if "precision" in self._workload or (wants_error and "vmap" in self._workload):
            raise Skip("it tests a setting that MindSpore's CPU build lacks")
        for index, case in enumerate(self._workload["cases"]):
            inputs = {name: read_tensor(x, self._folder) for name, x in case["inputs"].items()}
            try:
                outputs = self._map(inputs) if "vmap" in self._workload else self._run(inputs)
            except Refused as refusal:
                return None if wants_error else f"MindSpore refuses {refusal}"
            for name, entry in case.get("expect", {}).items():
                if mismatch := _mismatch(outputs[name], entry, self._folder, self._workload):
                    return f"case {index}, output {name}: {mismatch}"
        return "MindSpore gives no error" if wants_error else None

    def _run(self, inputs: Tensors) -> Tensors:
        parameters = self._network.get("parameters", [])
        values = inputs | {entry["name"]: read_tensor(entry, self._folder) for entry in parameters}
        waiting = list(self._network["nodes"])
        while waiting:
            node = next((n for n in waiting if values.keys() >= set(n["inputs"])), None)
            if node is None:
                raise Skip("its network is malformed")
            waiting.remove(node)
            call = Call(node["op"], [values[x] for x in node["inputs"]], node.get("attrs", {}))
            answer = self._oracle.ask(call)
            if isinstance(answer, Unable):
                raise Skip(answer.message)
            self.answers.append(answer)
            if isinstance(answer, Refusal):
                raise Refused(f"{call}: {answer.message}")
            values |= dict(zip(node["outputs"], answer.tensors))
        return values

    def _map(self, inputs: Tensors) -> Tensors:
        """vmap by its definition: a run for each slice."""
        vmap, names = self._workload["vmap"], [entry["name"] for entry in self._network["inputs"]]
        mapped = {name: axis for name, axis in zip(names, vmap["in_axes"]) if axis is not None}
        runs = []
        for i in range(min(inputs[name].shape[axis] for name, axis in mapped.items())):
            slices = {
                name: Tensor.of(inputs[name].array.take(i, axis), inputs[name].dtype)
                for name, axis in mapped.items()
            }
            runs.append(self._run(inputs | slices))
        if not runs:
            raise Skip("it maps over no slices")
        return {
            name: Tensor(np.stack([run[name].array for run in runs], axis), runs[0][name].dtype)
            for name, axis in zip(self._network["outputs"], vmap["out_axes"])
        }


def _check(ops: Catalogue, oracle: Oracle, path: Path) -> str:
    replay, expectation = _Replay(ops, oracle, path), Expectation(oracle)
    try:
        if (fault := replay.fault()) is None:
            return column_of(replay.answers)
        unlisted = _Replay(ops, expectation, path).fault()
    except Skip as skip:
        print(f"skipped  {path}: {skip}")
        return "skipped"
    if unlisted is not None:
        print(f"FAIL     {path}: {unlisted}")
        return "failed"
    print(f"listed   {path} ({', '.join(sorted(expectation.names))}): {fault}")
    return "listed"


def check_workloads(ops: Catalogue, paths: list[Path]) -> Counter[str]:
    """How many of the files fall in each column of the report."""
    with Oracle(ops) as oracle:
        return Counter(_check(ops, oracle, path) for path in paths)
