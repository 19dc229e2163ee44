"""Runs real models on opserve and on ONNX Runtime, and compares their outputs or their times."""

from __future__ import annotations

import argparse
import itertools
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from common import argument_parser

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "client/python"), str(ROOT)]
import onnxruntime  # noqa: E402
import opserve  # noqa: E402
import torch  # noqa: E402
from model_check.agreement import TOLERANCE, Failure  # noqa: E402
from model_check.catalog import MODELS, TIMED, Variant  # noqa: E402
from model_check.checks import checks_of  # noqa: E402
from model_check.runtimes import Server  # noqa: E402
from model_check.timing import race  # noqa: E402

Rows = Iterator[tuple[bool, str, str]]  # Whether it passed, what was checked, and a report.


def compare(args: argparse.Namespace, name: str, variant: Variant) -> Rows:
    for label, check in checks_of(name, variant).items():
        verdicts = []
        try:
            with Server(args.opserved, args.backend) as server:
                for verdict in check(server, variant):
                    verdicts.append(verdict)
        except (Failure, opserve.Error) as failure:
            verdicts.append((False, str(failure)))
        yield all(ok for ok, _ in verdicts), label, "; ".join(report for _, report in verdicts)


def time(args: argparse.Namespace, name: str, variant: Variant) -> Rows:
    if not variant.timed:
        return
    for resident, threads in itertools.product(
        dict.fromkeys([(), variant.timed.state]), args.threads
    ):
        try:
            with Server(args.opserved, args.backend, "--threads", str(threads)) as server:
                passed, report = race(server, variant, threads, args.sizes, resident)
        except (Failure, opserve.Error) as failure:
            passed, report = False, str(failure)
        yield (
            passed,
            f"{threads} thread{'s' * (threads > 1)}",
            report + ", resident" * bool(resident),
        )


def chosen(choices: Iterable[str], cache: Path) -> Iterator[tuple[str, Variant]]:
    for choice in choices:
        name, _, origin = choice.partition(":")
        variants = MODELS[name](name, cache)
        if not origin:
            yield from ((name, variant) for variant in variants)
        elif found := next((x for x in variants if x.origin == origin), None):
            yield name, found
        else:
            sys.exit(f"conformance: {name} has no file called {origin}")


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME[:FILE]", help=f"as in minilm:O2, of {', '.join(MODELS)}")
    add("--backend", default="cpu", choices=["cpu", "cuda", "reference"])
    add("--time", action="store_true", help="time the float32 models on inputs of new sizes")
    add("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="with --time")
    add("--sizes", type=int, metavar="N", help="with --time, only the first N sizes")
    args = parser.parse_args()
    if unknown := {name.partition(":")[0] for name in args.names} - set(MODELS):
        parser.error(f"no model is called {', '.join(sorted(unknown))}; see --help")
    return args


def main() -> int:
    args = parse_arguments()
    # The exporters' advice would bury the results.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    errors = f"Each run's error over the largest output, at most {TOLERANCE:.0e}"
    print(
        f"{'Mean time on an input of a new size' if args.time else errors}: {args.backend} against "
        f"ONNX Runtime {onnxruntime.__version__}, with PyTorch {torch.__version__}'s exporters"
    )
    rows = time if args.time else compare
    verdicts = []
    for name, variant in chosen(args.names or (TIMED if args.time else MODELS), args.cache):
        for passed, label, report in rows(args, name, variant):
            verdict = "ok" if passed else "FAIL"
            print(f"{verdict:6}{name:20}{variant.origin:13}{label:11}{report}", flush=True)
            verdicts.append(passed)
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
