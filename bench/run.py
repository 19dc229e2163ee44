"""Times opserve beside PyTorch, ONNX Runtime and OpenVINO, after checking that they all agree.

Times are the fastest run, in milliseconds. The ratio is opserve's speed over the faster of PyTorch
and ONNX Runtime. "over OpenVINO" is its speed too, and "over roofline" is its time.
The exit code is 1 if a contestant fails or disagrees. A missed bar only shows in the table.
"""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import chart
import peers
import suite
import sweep
import torch
from figures import Figure, print_figures
from measure import Bench, Disagreement
from opserve import OpserveError, Programs
from report import Result, results_table, roofline_sentences, summarize_sweep
from roofline import Meter

ROW_SECONDS, SWEEP_SECONDS, WIRE_SECONDS, TRAINING_SECONDS = 1, 0.25, 9, 4
OP_SECONDS = 0.05
COST_PARTS = ["resnet", "nodes", "stages", "lengths", "decoding"]
FAIRNESS_PARTS = ["runs", "uploads", "container", "models"]


def roofline_meter(device: str) -> Meter | None:
    try:
        if device == "cpu":
            return Meter()
        reason = "it is measured only on the CPU"
    except ImportError as error:
        reason = str(error)
    print(f"skipped the roofline: {reason}", file=sys.stderr)
    return None


def select_rows(args: argparse.Namespace) -> list[suite.Row]:
    names = args.only or list(sweep.KINDS if args.sweep else suite.SUITE)
    rows = suite.select([name for name in names if name in suite.SUITE], args.neighbours)
    return rows + sweep.select(names, args.seed)


def measure_rows(rows: list[suite.Row], args: argparse.Namespace) -> Iterator[Result]:
    programs = Programs(args.opserve, args.opserved)
    counts = dict.fromkeys(args.threads or ([1, 2] if args.device == "cpu" else [1]))
    meter = roofline_meter(args.device)
    with ExitStack() as stack:
        servers = {n: stack.enter_context(programs.serve(args.device, n)) for n in counts}
        for row in rows:
            seconds = args.seconds or (SWEEP_SECONDS if row.sweep_kind else ROW_SECONDS)
            yield from Bench(args.device, servers, seconds, args.keep, meter).measure(row)


def measure_figures(args: argparse.Namespace) -> Iterator[Figure]:
    """Those of --wire, --cost and --serving, whose modules need gRPC."""
    import cost
    import serving
    import serving_text
    import wire

    programs = Programs(args.opserve, args.opserved)
    for threads in args.threads or [2]:
        if args.wire:
            yield from wire.measure(programs, threads, args.seconds or WIRE_SECONDS)
        if args.cost:
            yield from cost.measure(programs, threads, args.cost, args.cache)
        if args.serving:
            yield from serving.measure(programs, threads, args.seconds or WIRE_SECONDS)
            yield from serving_text.measure(
                programs, threads, args.seconds or WIRE_SECONDS, args.cache
            )


def measure_training(args: argparse.Namespace) -> Iterator[Figure]:
    import training

    programs = Programs(args.opserve, args.opserved)
    for threads in args.threads or [1, 2]:
        yield from training.measure(programs, threads, args.seconds or TRAINING_SECONDS)


def processor(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'} ({torch.backends.cpu.get_cpu_capability()})"


def program(name: str) -> Path:
    """A Path drops the "./" that keeps a name from being looked up."""
    return Path(name).absolute() if "/" in name else Path(name)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    names = f"{', '.join(suite.SUITE)}; of the sweep, {', '.join(sweep.KINDS)}, or such as conv3"
    add("--only", action="append", metavar="NAME", help=f"repeatable: {names}")
    add("--neighbours", action="store_true", help="add nearby shapes of each row")
    add("--sweep", action="store_true", help="50 random shapes, in place of the rows")
    add("--seed", type=int, default=0, metavar="N", help="draws other shapes for --sweep and --ops")
    add(
        "--ops",
        nargs="*",
        metavar="GLOB",
        help="single ops and their gradients, worst first: those that match, 'patterns', or all",
    )
    add("--growth", action="store_true", help="with --ops: their time at ten times the size")
    add("--training", action="store_true", help="only the training step that follows the rows")
    add("--wire", action="store_true", help="round trips, beside a Python server")
    add(
        "--cost",
        nargs="*",
        choices=COST_PARTS,
        metavar="PART",
        help=f"memory, and time to load, to compile and to run new sizes: {', '.join(COST_PARTS)}",
    )
    add(
        "--serving",
        action="store_true",
        help="batches, sequences and ResNet-50 through tritonclient",
    )
    add(
        "--fairness",
        nargs="*",
        choices=FAIRNESS_PARTS,
        metavar="PART",
        help=f"one client beside greedy ones, and peaks of memory: {', '.join(FAIRNESS_PARTS)}",
    )
    add(
        "--precisions",
        nargs="*",
        metavar="MODEL",
        help="trained models as strict, bf16, int8 and tuned, with their errors; by default all",
    )
    add("--threads", action="append", type=int, metavar="N", help="repeatable; 1 and 2 by default")
    add("--seconds", type=float, metavar="S", help="per contestant and row")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--keep", type=Path, metavar="DIR", help="leave each row's files in a folder under DIR")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios")
    add("--opserve", type=program, default="opserve", metavar="PROGRAM")
    add("--opserved", type=program, default="opserved", metavar="PROGRAM")
    add("--draw-call", type=program, default="draw_call", metavar="PROGRAM")
    add("--cache", type=Path, default="bench-cache", metavar="DIR", help="for exported models")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one document, with medians too")
    output.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    args = parser.parse_args()
    if args.cost == []:
        args.cost = COST_PARTS
    if (args.seconds is not None and args.seconds <= 0) or min(args.threads or [1]) < 1:
        parser.error("--seconds and --threads must be positive")
    for name in args.only or []:
        if name not in [*suite.SUITE, *sweep.NAMES]:
            parser.error(f"no row is named {name!r}; there are {names}")
    of_rows = args.only or args.neighbours or args.sweep or args.keep or args.chart
    if (args.wire or args.cost or args.serving) and (of_rows or args.device != "cpu"):
        parser.error("--wire, --cost and --serving run on the CPU, and take no flag of the rows")
    if args.fairness is not None and (
        of_rows or args.device != "cpu" or args.wire or args.cost or args.serving
    ):
        parser.error("--fairness runs on the CPU, and takes no other choice of what to measure")
    of_others = args.wire or args.cost or args.serving or args.fairness is not None
    if args.training and (of_rows or of_others or args.device != "cpu"):
        parser.error("--training runs on the CPU, and takes no other choice of what to measure")
    if args.precisions is not None and (
        of_rows or of_others or args.training or args.device != "cpu"
    ):
        parser.error("--precisions runs on the CPU, and takes no other choice of what to measure")
    if args.ops is not None and (
        of_rows or of_others or args.training or args.precisions is not None or args.device != "cpu"
    ):
        parser.error("--ops runs on the CPU, and takes no other choice of what to measure")
    if args.growth and (args.ops is None or args.json):
        parser.error("--growth needs --ops, and prints a table")
    if args.chart and not args.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {args.chart.parent}")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device")
    return args


def print_rows(rows: list[suite.Row], args: argparse.Namespace) -> list[Result]:
    table = results_table(max(len(row.name) for row in rows), args.markdown)
    print(table.header())
    results = []
    for result in measure_rows(rows, args):
        results.append(result)
        print(table.line(result.cells()), flush=True)
        for name, reason in result.skipped.items():
            print(f"{result.name}: skipped {name}: {reason}", file=sys.stderr)
    sentences = [summary.sentence() for summary in summarize_sweep(results)]
    print("", *sentences, *roofline_sentences(results), sep="\n")
    return results


def main() -> None:
    args = parse_arguments()
    sys.path.append(str(Path(__file__).parents[1]))  # For tests.support.
    peers.configure()
    machine = processor(args.device)
    of_figures = args.wire or args.cost or args.serving
    versions = peers.versions(["grpc", "onnxruntime"] if of_figures else peers.PACKAGES)
    libraries = ", ".join(f"{name} {version}" for name, version in versions.items())
    setting = f"{machine}, beside {libraries}"

    def print_json(**parts: list[dict[str, object]]) -> None:
        document = {"device": args.device, "processor": machine, "versions": versions}
        print(json.dumps(document | parts, indent=2))

    if args.fairness is not None:
        os.environ.setdefault("GRPC_VERBOSITY", "error")  # Or it logs each lost connection.
        import fairness

        parts = args.fairness or FAIRNESS_PARTS
        readings = fairness.measure(args.opserved, parts, args.threads or [2], args.seconds)
        if args.json:
            print_json(figures=[reading._asdict() for reading in readings])
        else:
            print(f"On {machine}.\n")
            fairness.print_readings(readings)
        return

    if args.growth:
        import op_growth

        programs, globs = Programs(args.opserve, args.opserved), args.ops or ["*"]
        for threads in args.threads or [1]:
            grown = op_growth.measure(programs, args.draw_call, globs, threads, args.seed)
            op_growth.print_rows(grown, args.markdown)
        return

    if args.ops is not None:
        import op_suite

        programs, globs = Programs(args.opserve, args.opserved), args.ops or ["*"]
        ops = [
            row
            for threads in args.threads or [1]
            for row in op_suite.measure(
                programs, args.draw_call, globs, threads, args.seed, args.seconds or OP_SECONDS
            )
        ]
        if args.json:
            print_json(ops=[row.to_json() for row in ops])
        else:
            print(f"On {setting}.\n")
            op_suite.print_rows(ops, args.markdown)
        return

    if args.precisions is not None:
        import precisions

        if unknown := set(args.precisions) - set(precisions.NAMES):
            known = ", ".join(precisions.NAMES)
            sys.exit(f"bench: no model is named {min(unknown)!r}; there are {known}")
        models, counts = args.precisions or list(precisions.NAMES), args.threads or [1, 2]
        programs = Programs(args.opserve, args.opserved)
        measured = precisions.measure(
            programs, models, counts, args.seconds or ROW_SECONDS, args.cache
        )
        if args.json:
            print_json(precisions=[row.to_json() for row in measured])
        else:
            print(f"On {setting}.\n")
            precisions.print_rows(measured, args.markdown)
        return
    if of_figures:
        if args.json:
            print_json(figures=[figure.to_json() for figure in measure_figures(args)])
        else:
            print(f"On {setting}.\n")
            print_figures(measure_figures(args), args.markdown)
        return

    rows = [] if args.training else select_rows(args)
    trains = args.device == "cpu" and not (args.only or args.sweep)
    figures = measure_training(args) if trains else iter(())
    if args.json:
        results = list(measure_rows(rows, args))
        print_json(
            workloads=[result.to_json() for result in results],
            sweep=[summary.to_json() for summary in summarize_sweep(results)],
            figures=[figure.to_json() for figure in figures],
        )
    else:
        print(f"Milliseconds on {setting}.\n")
        results = print_rows(rows, args) if rows else []
        if trains:
            print(end="\n" if rows else "")
            print_figures(figures, args.markdown)
    if args.chart:
        args.chart.write_text(chart.draw(results, setting), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except (Disagreement, ModuleNotFoundError, OpserveError, OSError) as failure:
        sys.exit(f"bench: {failure}")
