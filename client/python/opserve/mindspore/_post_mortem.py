"""Keeps what a test runs, so that a failure can be compared with the reference."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from opserve import Options, Tensor, errors
from opserve._interpreter import EAGER, Interpreter, Operand, Operation, Results, as_value, based_on
from opserve._ops import OpCall
from opserve.mindspore import _program
from opserve.mindspore._program import Node, Program, network_of, type_of
from opserve.mindspore._runtime import runtime

# Their inputs stay on the server, so only the latest are kept.
_MAX_RUNS = 200


class RunLog(Interpreter):
    """An eager op counts as a network of one node."""

    def __init__(self) -> None:
        super().__init__()
        self.level = 0.25
        self._runs: dict[tuple[Program, str], tuple[Sequence[Operand], Options]] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        _program.observers.append(self._note)
        try:
            with based_on(self):
                yield
        finally:
            _program.observers.remove(self._note)

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        results = EAGER.apply(operation, operands)
        if isinstance(operation, OpCall):
            types = [type_of(x) for x in (*operands, *results.values)]
            node = Node(operation, tuple(range(len(operands))), range(len(operands), len(types)))
            self._note(Program(operation.client, [node], types, list(node.outputs)), operands)
        return results

    def _note(self, program: Program, inputs: Sequence[Operand]) -> None:
        key = program, str(runtime.options)
        self._runs.pop(key, None)
        self._runs[key] = inputs, runtime.options
        if len(self._runs) > _MAX_RUNS:
            del self._runs[next(iter(self._runs))]

    def compare(self, folder: Path) -> str:
        """Of each network, its last run. `folder` gets the report and the reproducers."""
        lines, agreeing = [], 0
        for number, ((program, _), (inputs, options)) in enumerate(self._runs.items(), 1):
            try:
                tensors = [Tensor(as_value(program.client, x)) for x in inputs]
                comparison = network_of(program).compare(*tensors, repro=folder, **options)
            except errors.Error as error:
                lines.append(f"network {number} could not be compared: {error}")
                continue
            agreeing += comparison.passed
            if not comparison.passed:
                lines.append(f"network {number}: {comparison}")
            if comparison.repro is not None:
                lines.append(f"reproduce it with: opserve test {comparison.repro}")
        lines.append(
            f"{agreeing} of the test's {len(self._runs)} networks agree with the reference"
        )
        report = "\n".join(lines)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "compare.txt").write_text(report + "\n")
        return report
