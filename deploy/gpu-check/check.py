"""Does every check of opserve that needs a GPU, in under 8 minutes, and writes one report.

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

from commands import run
from findings import Check, Report, Stage, Verdict, totals
from stages import BUNDLE, Stages


def add_pytorch_libraries() -> list[str]:
    """Lets programs find the cuDNN and cuBLASLt of PyTorch's packages, and gives their folders."""
    roots = [
        Path(root)
        for package in ("nvidia", "torch")
        if (spec := importlib.util.find_spec(package))
        for root in spec.submodule_search_locations or []
    ]
    folders = [
        str(library.parent)
        for root in roots
        for name in ("libcudnn.so.9", "libcublasLt.so.13")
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
    rows = sorted(file.stem for file in (BUNDLE / "bench").glob("*.json"))
    parser = argparse.ArgumentParser(prog="gpu-check/run", description=__doc__)
    add = parser.add_argument
    add("--backend", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses with no GPU")
    add("--only", action="append", choices=rows, metavar="ROW", help="repeatable: %(choices)s")
    add("--seconds", type=float, default=0.5, metavar="S", help="per contestant and row")
    args = parser.parse_args()
    args.only = args.only or rows
    return args


def main() -> int:
    began = time.monotonic()
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in ("OPSERVE_SERVER", "OPSERVE_SERVER_PROGRAM"):  # Only the bundle's server will do.
        os.environ.pop(name, None)
    report = Report(
        {
            "commit": (BUNDLE / "COMMIT").read_text().strip(),
            "back end": args.backend,
            "card": card(began + 10),
            "libraries from": ", ".join(add_pytorch_libraries()) or "the system",
            "torch": version_of("torch"),
            "torchvision": version_of("torchvision"),
        }
    )
    file = Path(os.environ.get("OUT") or ".") / "gpu-check-report.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(report.text())

    stages = Stages(args.backend, args.only, args.seconds)
    # Each must end by that second of the run, so time that one leaves goes to the next.
    for name, stage, ends_by in (
        ("start", stages.start, 45),
        ("workloads", stages.workloads, 110),
        ("one server", stages.one_server, 125),
        ("kernel tests", stages.kernel_tests, 160),
        ("compute-sanitizer", stages.sanitizers, 265),
        ("benchmark", stages.benchmark, 465),
    ):
        start = time.monotonic()
        try:
            checks = stage(began + ends_by)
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
