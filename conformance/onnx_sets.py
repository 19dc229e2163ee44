"""Runs the test sets that ship in the `onnx` package.

Every test must pass, but for those that onnx_scope.py lists. A model that it leaves out must be
refused with an error that names why. A test of random draws must give the right dtypes and shapes,
and one that ONNX itself contradicts must run and differ.
"""

from __future__ import annotations

import fnmatch
import re
import shutil
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from common import Json, Opserve, Verdict, WorkloadFile, argument_parser
from onnx import numpy_helper
from onnx_scope import ABSOLUTE_TOLERANCES, CONTRADICTED, RANDOM, Beyond, beyond_scope, matches

DATA = Path(onnx.__file__).parent / "backend/test/data"
SETS = ("node", "pytorch-converted", "pytorch-operator")
OUTCOMES = ("passed", "random", "contradicted", "interface", "out of scope", "failed")

# Those of ONNX's own runner.
RTOL, ATOL = 1e-3, 1e-7


@dataclass(frozen=True)
class Test:
    set_name: str
    workload: Path
    beyond: Beyond


def read_arrays(folder: Path, role: str, names: list[str]) -> dict[str, np.ndarray]:
    return {
        name: numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{i}.pb"))
        for i, name in enumerate(names)
    }


def write_test(folder: Path, into: Path) -> Test:
    model = onnx.load(folder / "model.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value.name for value in model.graph.input if value.name not in weights]
    outputs = [value.name for value in model.graph.output]
    file = WorkloadFile(into / folder.parent.name / f"{folder.name}.json")
    beyond = beyond_scope(model)

    cases: list[Json] = []
    if beyond.interface_types:
        # A workload cannot hold its tensors, so it passes nothing and can only be refused.
        cases.append({"expect": {"": {"dtype": "bool", "shape": []}}})
    else:
        for data in sorted(folder.glob("test_data_set_*")):
            given = file.tensors(read_arrays(data, "input", inputs))
            wanted = file.tensors(read_arrays(data, "output", outputs))
            if matches(folder.name, RANDOM):
                for tensor in wanted.values():
                    del tensor["file"]
            cases.append({"inputs": given, "expect": wanted})
    network = {"onnx": str(folder / "model.onnx")}
    atol = ABSOLUTE_TOLERANCES.get(folder.name, ATOL)
    file.write({"network": network, "cases": cases, "rtol": RTOL, "atol": atol})
    return Test(folder.parent.name, file.path, beyond)


def is_refused_by_name(beyond: Beyond, verdict: Verdict) -> bool:
    if verdict.error is None or verdict.error["code"] != "INVALID_ARGUMENT":
        return False
    # The model's path says what the test is about, so it must not count.
    message = verdict.error["message"].split("model.onnx: ")[-1]
    words = set(re.findall(r"\w+", message))
    certain = beyond.ops | beyond.interface_types
    return certain <= words and bool(words & (certain | beyond.types))


def outcome_of(test: Test, verdict: Verdict) -> str:
    name, beyond = test.workload.stem, test.beyond
    if beyond.is_out_of_scope or beyond.interface_types:
        if not is_refused_by_name(beyond, verdict):
            return "failed"
        return "out of scope" if beyond.is_out_of_scope else "interface"
    if matches(name, CONTRADICTED):
        return "failed" if verdict.passed or verdict.error else "contradicted"
    if not verdict.passed:
        return "failed"
    return "random" if matches(name, RANDOM) else "passed"


def print_counts(counts: Counter[tuple[str, str]]) -> None:
    print(f"{'':20}" + "".join(f"{outcome:>14}" for outcome in OUTCOMES))
    for label, names in [*((name, (name,)) for name in SETS), ("all", SETS)]:
        totals = (sum(counts[name, outcome] for name in names) for outcome in OUTCOMES)
        print(f"{label:20}" + "".join(f"{total:14}" for total in totals), flush=True)


def main() -> int:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="GLOB", help="tests to run, such as 'test_resize*'")
    add("--backend", action="append", help="may repeat; by default reference and cpu")
    add("--refusals", action="store_true", help="print each refusal")
    args = parser.parse_args()

    folders = [
        model.parent
        for name in SETS
        for model in sorted((DATA / name).glob("*/model.onnx"))
        if any(fnmatch.fnmatch(model.parent.name, glob) for glob in args.patterns or ["*"])
    ]
    if not folders:
        sys.exit("conformance: no test matches")
    workloads = args.cache.resolve() / "workloads"
    shutil.rmtree(workloads, ignore_errors=True)
    tests = [write_test(folder, workloads) for folder in folders]

    failures = 0
    for backend in args.backend or ["reference", "cpu"]:
        print(f"\nonnx {onnx.__version__} on {backend}, eagerly and as a graph", flush=True)
        verdicts = Opserve(args.opserve, args.opserved).test(workloads, backend, "--no-fallback")
        counts: Counter[tuple[str, str]] = Counter()
        for test in tests:
            verdict = verdicts[test.workload]
            outcome = outcome_of(test, verdict)
            counts[test.set_name, outcome] += 1
            failures += outcome == "failed"
            if outcome == "failed" or (args.refusals and not verdict.passed):
                print(f"{outcome}: {test.workload}: {verdict.message}")
        print_counts(counts)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
