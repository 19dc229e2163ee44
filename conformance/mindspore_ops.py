"""Runs seeded random calls of the ops with a bare name on MindSpore and on opserve."""

from __future__ import annotations

import math
import shutil
import sys
from collections import Counter
from pathlib import Path

from common import Json, Opserve, Verdict, WorkloadFile, argument_parser
from mindspore_check.binding import VERSION
from mindspore_check.call import Call, Outputs, Refusal, Unable, column_of
from mindspore_check.cases import NEVER_DRAWN, draw_call, has_recipe
from mindspore_check.differences import Expectation, check_documented
from mindspore_check.exported_networks import NETWORKS
from mindspore_check.from_schema import draw_legal_calls
from mindspore_check.oracle import Oracle
from mindspore_check.schema import Catalogue, read_catalogue
from mindspore_check.tolerance import tolerance
from mindspore_check.workloads import check_workloads
from mindspore_exports import check_exports

BACKENDS = ["reference", "cpu"]
COLUMNS = ["agree", "restated", "refused", "listed", "skipped", "failed"]


def check_coverage(ops: Catalogue) -> None:
    """Ends the run unless each recipe reaches every attribute and dtype of its op."""
    missing = []
    for op in ops.values():
        if not has_recipe(op.name):
            continue
        calls = [draw_call(op, 0, i) for i in range(200)]
        drawn = {word for call in calls for word in (*call.attrs, call.inputs[0].dtype)}
        wanted = {*op.dtypes, *op.attributes} - {*NEVER_DRAWN.get(op.name, "").split()}
        missing += [f"{op.name} {word}" for word in sorted(wanted - drawn)]
    if missing:
        sys.exit(f"conformance: mindspore_check/cases.py never draws {', '.join(missing)}")


def write_workload(path: Path, call: Call, answer: Outputs | Refusal) -> Path:
    """A file that passes if opserve gives `answer`."""
    file = WorkloadFile(path)
    inputs = {f"x{i}": file.tensor(x.array, x.dtype) for i, x in enumerate(call.inputs)}
    count = len(answer.tensors) if isinstance(answer, Outputs) else call.attrs.get("output_num", 1)
    outputs = [f"y{i}" for i in range(max(count, 1))]
    case: Json = {"inputs": inputs}
    checks: Json = {"error": {"code": "INVALID_ARGUMENT"}}
    if isinstance(answer, Outputs):
        checks = tolerance(call, answer)
        case["expect"] = {
            f"y{i}": file.tensor(y.array, y.dtype) for i, y in enumerate(answer.tensors)
        }
    network = {
        "inputs": [
            {"name": n, "dtype": x["dtype"], "shape": x["shape"]} for n, x in inputs.items()
        ],
        "nodes": [{"op": call.op, "inputs": [*inputs], "outputs": outputs, "attrs": call.attrs}],
        "outputs": outputs,
    }
    return file.write(
        {"source": f"MindSpore {VERSION}", "network": network, "cases": [case], **checks}
    )


def judge(path: Path, call: Call, answer: Outputs | Refusal, verdicts: dict[str, Verdict]) -> bool:
    """Whether every back end passes the call's file. Reports the first that does not."""
    for backend, verdict in verdicts.items():
        if not verdict.passed:
            print(f"FAIL {call} on {backend}\n     {path}\n     opserve: {verdict.message}")
            if isinstance(answer, Refusal):
                print(f"     MindSpore: {answer.message}")
            return False
    return True


def check_op(opserve: Opserve, ops: Catalogue, folder: Path, calls: list[Call]) -> Counter[str]:
    """Counts by column and by listed difference. Leaves each call's workload file in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    answered = []
    with Oracle(ops) as oracle:
        for index, call in enumerate(calls):
            expectation = Expectation(oracle)
            if not isinstance(answer := expectation.ask(call), Unable):
                path = write_workload(folder / f"{index}.json", call, answer)
                answered.append((path, call, answer, expectation.names))
    runs = {backend: opserve.test(folder, backend) for backend in BACKENDS if answered}
    counts = Counter(skipped=len(calls) - len(answered))
    for path, call, answer, names in answered:
        if not judge(path, call, answer, {backend: run[path] for backend, run in runs.items()}):
            counts["failed"] += 1
        else:
            counts.update(["listed", *names] if names else [column_of([answer])])
    return counts


def print_row(label: str, cells: list[int] | list[str]) -> None:
    print(f"{label:<40}" + "".join(f"{cell:>9}" for cell in cells), flush=True)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="by default, those that have a recipe")
    parser.add_argument("--all", action="store_true", help="also the ops that have none")
    parser.add_argument(
        "--calls", type=int, default=200, metavar="N", help="per op with a recipe; default 200"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default 0")
    parser.add_argument(
        "--workloads", type=Path, metavar="DIR", help="instead, hold these files to MindSpore"
    )
    args = parser.parse_args()
    opserve = Opserve(args.opserve, args.opserved)
    ops = read_catalogue(opserve.call("ops")["ops"])
    if unknown := [op for op in args.ops if op not in ops]:
        parser.error(f"no such op: {', '.join(unknown)}; the ops are {', '.join(sorted(ops))}")
    if args.calls < 1:
        parser.error("--calls must be at least 1")
    check_documented()
    if args.workloads:
        if not (files := sorted(args.workloads.rglob("*.json"))):
            parser.error(f"there is no workload file under {args.workloads}")
        counts = check_workloads(ops, files)
        print(", ".join(f"{counts[column]} {column}" for column in COLUMNS))
        return 1 if counts["failed"] else 0
    check_coverage(ops)

    print(f"MindSpore {VERSION}, seed {args.seed}, on {' and '.join(BACKENDS)}")
    print_row("op", COLUMNS)
    total: Counter[str] = Counter()
    for op in args.ops or [op for op in sorted(ops) if args.all or has_recipe(op)]:
        if has_recipe(op):
            calls = [draw_call(ops[op], args.seed, index) for index in range(args.calls)]
        else:
            calls = draw_legal_calls(opserve, ops[op], args.seed, math.ceil(args.calls / 10))
        counts = check_op(opserve, ops, args.cache / op, calls)
        print_row(op, [counts[column] for column in COLUMNS])
        total += counts
    print_row("all", [total[column] for column in COLUMNS])
    for name in sorted(total.keys() - COLUMNS):
        print(f"listed: {name}, {total[name]} calls")
    if not args.ops:  # Last, since the oracle forks only from a process that has run no op.
        total["failed"] += check_exports(opserve, args.cache / "exports", [*NETWORKS])
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
