"""The result of comparing a network with the reference."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import math
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format

from opserve import messages
from opserve._call import Call
from opserve._values import Array


class Comparison:
    """True if the network passed, so `assert network.compare(x)` is a test. Print it for more.

    `findings` has the guilty nodes and fused groups, `nodes` every node's own and total error, and
    `report` the server's whole answer. `repro` is the workload file that was written, if one was.
    """

    def __init__(
        self, report: messages.CompareResponse, sources: Mapping[str, str], repro: Path | None
    ) -> None:
        self.report = report
        self.diverged = report.diverged
        self.first_divergence = report.first_divergence or None
        self.findings = list(report.findings)
        self.nodes = list(report.nodes)
        self.repro = repro
        self._sources = sources

    @property
    def passed(self) -> bool:
        """Comparing the reference with itself checks nothing, and is no pass."""
        return not self.diverged and not self.report.self_comparison

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<opserve.Comparison: {self._summary()}>"

    def __str__(self) -> str:
        lines = [self._summary()]
        for finding in self.findings:
            ops = " + ".join(finding.ops) or "the whole plan"
            lines.append(f"{self._value(finding.output)}, {ops}: {finding.explanation}")
            lines.append(f"  {_describe(finding.difference)}")
            lines += [f"  ran on {kernel}" for kernel in finding.kernels]
        if self.repro is not None and not self.report.reproducer.fails:
            lines.append(f"{self.repro} passes: the fault needs more of the network to show")
        return "\n".join(lines)

    def _summary(self) -> str:
        if self.report.self_comparison:
            return "nothing was checked: this compared the reference with itself"
        run = f"{self.report.backend}, {self.report.precision},"
        if self.diverged:
            return f"{run} diverged at {self._value(self.report.first_divergence)}"
        count = len({row.node for row in self.nodes})
        unchecked = {row.node for row in self.nodes if row.verdict == messages.VERDICT_UNCHECKED}
        sensitive = {row.node for row in self.nodes if row.verdict == messages.VERDICT_SENSITIVE}
        checked = f"{count - len(unchecked)} of {count} nodes checked"
        if sensitive:
            checked += f", and {len(sensitive)} magnify rounding"
        return f"{run} agrees with the reference; {checked}"

    def _value(self, name: str) -> str:
        return f"{name!r} ({self._sources[name]})" if name in self._sources else repr(name)


def _describe(difference: messages.Difference) -> str:
    if difference.shapes_differ:
        return f"it does not come out as {difference.dtype}{list(difference.shape)}"
    return (
        f"off in {difference.count_over_tolerance} of {math.prod(difference.shape)} values; worst "
        f"at {list(difference.worst_index)}: got {difference.got:.8g}, want {difference.want:.8g}"
    )


def write_workload(call: Call, reproducer: messages.Reproducer, folder: Path) -> Path:
    """Writes repro.json, or the next free name, and its .npy files: all of them or none."""
    network = reproducer.network
    # All at once, so that the server is rid of them even if a file cannot be written.
    arrays = iter(call.receive([*network.parameters, *reproducer.inputs, *reproducer.expected]))
    folder.mkdir(parents=True, exist_ok=True)
    with _claim_name(folder) as (name, staging):
        workload = _workload(reproducer, name, arrays, staging)
        text = staging / f"{name}.json"
        text.write_text(json.dumps(workload, indent=2) + "\n")
        for file in [*staging.glob("*.npy"), text]:
            file.replace(folder / file.name)
    return folder / text.name


@contextlib.contextmanager
def _claim_name(folder: Path) -> Iterator[tuple[str, Path]]:
    """A name that no workload has, and a hidden folder by which other writers see it as taken."""
    for number in itertools.count(1):
        name = "repro" if number == 1 else f"repro_{number}"
        staging = folder / f".{name}.writing"
        try:
            staging.mkdir()
        except FileExistsError:
            continue
        try:
            if not (folder / f"{name}.json").exists():
                yield name, staging
                return
        finally:
            shutil.rmtree(staging)


def _workload(
    reproducer: messages.Reproducer, name: str, arrays: Iterator[Array], folder: Path
) -> dict[str, Any]:
    """Saves `arrays`, which are its parameters, inputs and expected values, in `folder`."""
    network = reproducer.network

    def save(tensors: Sequence[messages.Tensor], role: str) -> dict[str, dict[str, Any]]:
        saved = {}
        for number, tensor in enumerate(tensors):
            file = f"{name}.{role}{number}.npy"  # A model's own names may hold anything.
            contents = io.BytesIO()  # Writing to a file, NumPy can miss that the disk is full.
            np.save(contents, next(arrays).numpy())
            (folder / file).write_bytes(contents.getbuffer())
            saved[tensor.name] = {**_type(tensor), "file": file}
        return saved

    parameters = save(network.parameters, "parameter")
    case = {
        "inputs": save(reproducer.inputs, "input"),
        "expect": save(reproducer.expected, "expected"),
    }
    return {
        "name": name,
        "source": "opserve's reference, in a comparison",
        "modes": ["graph"],
        "network": {
            "inputs": [{"name": x.name, **_type(x)} for x in network.inputs],
            "parameters": [{"name": key, **saved} for key, saved in parameters.items()],
            "nodes": [_node(node) for node in network.nodes],
            "outputs": list(network.outputs),
        },
        "cases": [case],
        "precision": reproducer.options.precision,
        "rtol": reproducer.tolerance.rtol,
        "atol": reproducer.tolerance.atol,
    }


def _type(tensor: messages.Tensor) -> dict[str, Any]:
    return {"dtype": tensor.dtype, "shape": list(tensor.shape)}


def _clamp_infinities(node: messages.Node) -> None:
    for value in node.attrs.fields.values():
        if math.isinf(value.number_value):
            value.number_value = math.copysign(sys.float_info.max, value.number_value)
    for subgraph in node.subgraphs:
        for inner in subgraph.nodes:
            _clamp_infinities(inner)


def _node(node: messages.Node) -> dict[str, Any]:
    _clamp_infinities(node)  # JSON has no infinity.
    return json_format.MessageToDict(node)
