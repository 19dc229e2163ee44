"""Does every check of opserve that needs a GPU, in under 10 minutes, and writes one report.

The report is gpu-check-report.txt, in $OUT or else the current folder. The exit code is 1 if a
check failed. A skipped check is no failure.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from benchmark import Benchmark, all_rows
from bundle import BUNDLE
from commands import run
from findings import Check, Report, Stage, Verdict, totals
from schedule import STAGES, chosen, deadlines
from stages import Stages

PACKAGES = ["torch", "torchvision", "transformers", "onnxscript"]


def add_pytorch_libraries() -> list[str]:
    """Lets programs find PyTorch's cuDNN, cuBLASLt and NVRTC, and gives their folders."""
    roots = [
        Path(root)
        for package in ("nvidia", "torch")
        if (spec := importlib.util.find_spec(package))
        for root in spec.submodule_search_locations or []
    ]
    folders = [
        str(library.parent)
        for root in roots
        for name in ("libcudnn.so.9", "libcublasLt.so.13", "libnvrtc.so.13")
        for pattern in (f"lib/{name}", f"*/lib/{name}")
        for library in root.glob(pattern)
    ]
    if folders:
        given = os.environ.get("LD_LIBRARY_PATH")
        os.environ["LD_LIBRARY_PATH"] = ":".join([given, *folders] if given else folders)
    return folders


def version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def card(deadline: float) -> str:
    query = "--query-gpu=name,memory.total,driver_version"
    found = run(["nvidia-smi", query, "--format=csv,noheader"], deadline)
    return f"unknown ({found.problem})" if found.problem else "; ".join(found.stdout.splitlines())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check/run", description=__doc__)
    add = parser.add_argument
    add("--backend", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses with no GPU")
    repeatable: dict[str, Any] = {
        "action": "append",
        "default": [],
        "help": "repeatable: %(choices)s",
    }
    add("--stage", choices=list(STAGES), metavar="NAME", **repeatable)
    add("--only", choices=all_rows(), metavar="ROW", **repeatable)
    add("--test", metavar="FILTER", help="only these kernel tests, as GoogleTest filters them")
    add("--seconds", type=float, default=0.2, metavar="S", help="per contestant and row")
    add(
        "--compile-seconds",
        type=float,
        default=30,
        metavar="S",
        help="a row's wait for torch.compile",
    )
    args = parser.parse_args()
    if args.seconds <= 0 or args.compile_seconds < 0:
        parser.error("--seconds must be positive, and --compile-seconds cannot be negative")
    return args


def main() -> int:
    began = time.monotonic()
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in ("OPSERVE_SERVER", "OPSERVE_SERVER_PROGRAM"):  # Only the bundle's server will do.
        os.environ.pop(name, None)
    names = chosen(args.stage, bool(args.only), bool(args.test))
    report = Report(
        {
            "commit": (BUNDLE / "COMMIT").read_text().strip(),
            "back end": args.backend,
            "options": " ".join(sys.argv[1:]) or "none",
            "card": card(began + 10),
            "libraries from": ", ".join(add_pytorch_libraries()) or "the system",
            **{package: version_of(package) for package in PACKAGES},
        }
    )
    file = Path(os.environ.get("OUT") or ".") / "gpu-check-report.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(report.text())

    untimed = Stages(args.backend, args.test or "*")
    stages = {
        "start": untimed.start,
        "workloads": untimed.workloads,
        "one-server": untimed.one_server,
        "kernel-tests": untimed.kernel_tests,
        "benchmark": Benchmark(args.backend, args.only, args.seconds, args.compile_seconds).checks,
        "sanitizers": untimed.sanitizers,
    }
    for name, ends_by in deadlines(names).items():
        start = time.monotonic()
        try:
            checks = stages[name](began + ends_by)
        except Exception:  # Output that this script does not understand must not end the run.
            checks = [Check(name, Verdict.FAILED, "the script broke", traceback.format_exc())]
        report.stages.append(Stage(name, time.monotonic() - start, checks))
        file.write_text(report.text())
        print(f"{name}: {totals(checks)}", file=sys.stderr, flush=True)

    report.complete = True
    file.write_text(report.text())
    print(f"The report is {file}.\n", file=sys.stderr, flush=True)
    print(report.text(), end="")
    return int(any(check.verdict == Verdict.FAILED for check in report.checks()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("gpu-check: interrupted")
    except OSError as error:
        sys.exit(f"gpu-check: {error}")
