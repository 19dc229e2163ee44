"""Times opserve beside PyTorch and ONNX Runtime, after checking that they all agree.

Times are the fastest run, in milliseconds. The ratio is opserve's speed over the faster peer's.
The exit code is 1 if a contestant fails or disagrees. A missed bar only shows in the table.
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import peers
import torch
from opserve import OpserveError, Server, serve, write_workload
from report import Result, Table
from suite import SUITE, Row, select
from timing import race


def measure(row: Row, server: Server, threads: int, seconds: float) -> Result:
    result = Result(row.name, threads, row.bar, {}, {}, os.getloadavg()[0])
    torch.manual_seed(0)
    try:
        work = row.build()
    except ImportError as error:  # torchvision is optional, and opserve can run alone.
        result.skipped["torch"] = str(error)
        if row.name in SUITE:
            result.timings = race({"opserve": partial(server.time, row.file)}, seconds, threads)
        return result
    work.module.eval().requires_grad_(False)

    device = server.backend
    runs = peers.torch_runs(work, device)
    want = runs["torch"]()
    try:
        runs["onnxruntime"] = peers.onnxruntime_run(work, want, device, threads)
    except peers.Unavailable as error:
        result.skipped["onnxruntime"] = str(error)
    atol = (1e-2 if want.dtype == torch.float16 else 1e-4) * want.abs().max().item()
    for run in runs.values():
        torch.testing.assert_close(run(), want, rtol=0, atol=atol)

    with TemporaryDirectory(prefix="opserve-bench-") as folder:
        file = write_workload(row.file, work, want, atol, Path(folder))
        server.check(file)
        contestants = {name: peers.contestant(run, device) for name, run in runs.items()}
        contestants["opserve"] = partial(server.time, file)
        result.timings = race(contestants, seconds, threads)
    return result


def measure_all(rows: list[Row], args: argparse.Namespace) -> Iterator[Result]:
    for threads in args.threads or ([1, 2] if args.device == "cpu" else [1]):
        torch.set_num_threads(threads)
        with (
            TemporaryDirectory(prefix="opserve-bench-") as folder,
            serve(args.opserve, args.opserved, args.device, threads, Path(folder)) as server,
        ):
            for row in rows:
                yield measure(row, server, threads, args.seconds)


def processor(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'} ({torch.backends.cpu.get_cpu_capability()})"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=SUITE, metavar="NAME", help="repeatable: %(choices)s")
    add("--neighbours", action="store_true", help="add nearby shapes of each row")
    add("--threads", action="append", type=int, metavar="N", help="repeatable; 1 and 2 by default")
    add("--seconds", type=float, default=1.5, metavar="S", help="per contestant and row")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--opserve", type=Path, default="opserve", metavar="PROGRAM")
    add("--opserved", type=Path, default="opserved", metavar="PROGRAM")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one document, with medians too")
    output.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    args = parser.parse_args()
    if args.seconds <= 0 or min(args.threads or [1]) < 1:
        parser.error("--seconds and --threads must be positive")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device")
    return args


def main() -> None:
    args = parse_arguments()
    peers.configure()
    rows = select(args.only or list(SUITE), args.neighbours)
    results = measure_all(rows, args)
    machine, versions = processor(args.device), peers.versions()
    if args.json:
        workloads = [result.to_json() for result in results]
        document = {"device": args.device, "processor": machine, "versions": versions}
        print(json.dumps({**document, "workloads": workloads}, indent=2))
        return

    libraries = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"Milliseconds on {machine}, beside {libraries}.\n")
    table = Table(max(len(row.name) for row in rows), args.markdown)
    print(table.header())
    for result in results:
        print(table.line(result.cells()), flush=True)
        for name, reason in result.skipped.items():
            print(f"{result.name}: skipped {name}: {reason}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OpserveError, OSError) as failure:
        sys.exit(f"bench: {failure}")
