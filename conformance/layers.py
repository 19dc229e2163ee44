"""Exports every layer of torch.nn with dynamic sizes, and compares opserve with ONNX Runtime."""

from __future__ import annotations

import fnmatch
import logging
import sys
import warnings
from collections import Counter
from pathlib import Path

from common import argument_parser

sys.path.insert(0, str(Path(__file__).parents[1] / "client/python"))
import opserve  # noqa: E402
from model_check.agreement import TOLERANCE, Failure, relative_error, worst_error  # noqa: E402
from model_check.layer_case import Case  # noqa: E402
from model_check.layer_cases import ABSTRACT, CASES  # noqa: E402
from model_check.layer_exports import (  # noqa: E402
    NOT_EXPORTED,
    NOT_RUN,
    Export,
    Run,
    Skip,
    exported,
)
from model_check.runtimes import Arrays, Server  # noqa: E402
from torch import nn  # noqa: E402

EXPORTERS = ("dynamo", "torchscript")
AGREE, FEWER_DYNAMIC = "agree", "agree, with some sizes fixed"
PEER_WRONG, FAILED = "agree with PyTorch alone", "failed"
LEAST_AGREEING = 0.75  # Of all cases, so that a broken exporter does not pass as skips.
VERDICTS = (AGREE, FEWER_DYNAMIC, PEER_WRONG, NOT_EXPORTED, NOT_RUN, FAILED)


def classes_without_case() -> list[str]:
    classes = {k for k, v in vars(nn).items() if isinstance(v, type) and issubclass(v, nn.Module)}
    return sorted(classes - ABSTRACT - {case.layer.name for case in CASES})


def matches_pytorch(outputs: Arrays, run: Run) -> bool:
    return len(outputs) >= len(run.pytorch) and all(
        got.shape == want.shape and relative_error(got, want) <= TOLERANCE
        for got, want in zip(outputs.values(), run.pytorch, strict=False)
    )


def judge(server: Server, case: Case, export: Export) -> tuple[str, str]:
    """The verdict, and its reason."""
    letters = {size for x in case.tensors().values() for size in x.shape if size.isalpha()}
    fixed = sorted(letters - set(export.dynamic))
    verdict = (FEWER_DYNAMIC, ", ".join(fixed)) if fixed else (AGREE, "")
    network = server.load(export.model)
    for run in export.runs:
        got = network.run(run.inputs).outputs
        try:
            if (error := worst_error(got, run.peer)) > TOLERANCE:
                raise Failure(f"the error is {error:.1e}")
        except Failure as failure:
            if matches_pytorch(run.peer, run) or not matches_pytorch(got, run):
                raise
            verdict = PEER_WRONG, str(failure)
    return verdict


def main() -> int:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("classes", nargs="*", default=["*"], metavar="GLOB", help="of classes, such as 'Conv*'")
    add("--backend", default="cpu", choices=["cpu", "cuda", "reference"])
    add("--verbose", action="store_true", help="give the reason for every verdict but 'agree'")
    args = parser.parse_args()
    cases = [x for x in CASES if any(fnmatch.fnmatchcase(x.layer.name, g) for g in args.classes)]
    if not cases:
        parser.error(f"no class matches {' or '.join(args.classes)}")
    if missing := classes_without_case():
        sys.exit(f"conformance: layer_cases.py has no case of {', '.join(missing)}")
    # The exporters' advice would bury the results.
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)

    counts: Counter[tuple[str, str]] = Counter()
    compared = set()
    with Server(args.opserved, args.backend) as server:
        for case in cases:
            for exporter in EXPORTERS:
                export = exported(case, exporter, args.cache)
                if isinstance(export, Skip):
                    verdict, reason = export.kind, export.reason
                else:
                    compared.add(case.layer.name)
                    try:
                        verdict, reason = judge(server, case, export)
                    except (Failure, opserve.Error) as failure:
                        verdict, reason = FAILED, str(failure)
                counts[verdict, exporter] += 1
                if verdict in (FAILED, PEER_WRONG) or (args.verbose and verdict != AGREE):
                    print(f"{case}, {exporter}: {verdict}: {reason}", flush=True)

    classes = {case.layer.name for case in cases}
    print(f"{len(cases)} cases of {len(classes)} classes, on {args.backend}")
    print(" " * 30 + "".join(f"{exporter:>13}" for exporter in EXPORTERS))
    for verdict in VERDICTS:
        print(f"{verdict:30}" + "".join(f"{counts[verdict, x]:13}" for x in EXPORTERS))
    if classes - compared:
        print(f"No export that ONNX Runtime runs: {', '.join(sorted(classes - compared))}")
    for exporter in EXPORTERS if cases == CASES else ():
        if counts[AGREE, exporter] < LEAST_AGREEING * len(cases):
            sys.exit(f"conformance: too few exports by {exporter} were compared; see --verbose")
    return 1 if not compared or any(counts[FAILED, x] for x in EXPORTERS) else 0


if __name__ == "__main__":
    sys.exit(main())
