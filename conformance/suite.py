"""Runs MindSpore's own tests on opserve, and gives the cause of each failure.

Each file has a process of its own, since the tests leave their context set.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import fnmatch
import gc
import importlib
import json
import os
import select
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import suite_file
from _pytest.config import default_plugins
from common import argument_parser

sys.path.insert(0, str(Path(__file__).parents[1] / "client/python"))
import opserve  # noqa: E402

GIB = 1 << 30
DEFAULT_FOLDER = "tests/st/ops/gpu"
# Imported once, before the forks.
PRELOADED = (
    "opserve.mindspore",
    "opserve.mindspore._post_mortem",
    "pdb",
    "numpy.testing",
    "scipy.sparse",
    "scipy.special",
)


@dataclass
class FileResult:
    """`outcomes` are by function, which passes only if none of its cases fails."""

    name: str
    seconds: float
    outcomes: dict[str, str] = field(default_factory=dict)
    # By function: the cause of its first failure, and where that was.
    failures: dict[str, tuple[str, str]] = field(default_factory=dict)
    backends: set[str] = field(default_factory=set)
    crashed_server: bool = False

    @property
    def outcome(self) -> str:
        found = set(self.outcomes.values())
        return next((one for one in ("failed", "passed") if one in found), "skipped")


def function_names(path: Path) -> list[str]:
    """For a file that pytest could not import."""
    with contextlib.suppress(SyntaxError):
        tree = ast.parse(path.read_bytes())
        names = [one.name for one in tree.body if isinstance(one, ast.FunctionDef)]
        return [name for name in names if name.startswith("test")] or [""]
    return [""]


def read_log(path: Path, log: Path, result: FileResult, unfinished: str) -> None:
    cases: dict[str, list[str]] = {}
    for line in log.read_text().splitlines() if log.exists() else ():
        case, *entry = json.loads(line)
        if entry[0] == "backend":
            result.backends.add(case)
        elif cases.get(case, [""])[0] != "failed":
            cases[case] = entry
    if not cases and unfinished:
        cases[""] = ["pending", "", ""]
    if "" in cases:
        cases = dict.fromkeys(function_names(path), cases[""])
    for case, (outcome, cause, where) in cases.items():
        function = case.partition("[")[0]
        if outcome in ("failed", "pending"):
            result.outcomes[function] = "failed"
            result.failures.setdefault(function, (cause or unfinished or "it was not run", where))
        elif result.outcomes.get(function, "skipped") == "skipped":
            result.outcomes[function] = outcome


class Worker:
    """Runs a file at a time on a server of its own, which it replaces if that fails."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._log = folder / "log.jsonl"
        self._server: opserve.PrivateServer | None = None
        self.path = Path()
        self.started = 0.0
        self.ended = -1  # A pipe that closes with the process.
        self._process = 0
        folder.mkdir()

    def start(self, path: Path) -> None:
        options = self._options
        if self._server is None:
            threads = max(len(os.sched_getaffinity(0)) // options.jobs, 1)
            flags = ("--memory-limit", str(options.memory * GIB), "--threads", str(threads))
            self._server = opserve.PrivateServer(*flags, program=options.opserved)
        self._log.unlink(missing_ok=True)
        self.path, self.started = path, time.monotonic()
        self.ended, held = os.pipe()
        sys.stdout.flush()
        self._process = os.fork()
        if self._process == 0:
            try:
                self._run(self._server.address)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        os.close(held)

    def _run(self, address: str) -> None:
        options = self._options
        os.chdir(self._folder)  # Some tests write files.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        flags = [f"--opserve-server={address}", f"--opserve-backend={options.backend}"]
        suite_file.run(self.path, self._log, flags, options.timeout, options.memory * GIB)

    def finish(self, root: Path, is_late: bool) -> FileResult:
        if is_late:
            os.kill(self._process, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])
        os.close(self.ended)
        result = FileResult(str(self.path.relative_to(root)), time.monotonic() - self.started)
        unfinished = f"its process ended with status {status}" if status else ""
        read_log(self.path, self._log, result, "its file took too long" if is_late else unfinished)
        result.crashed_server = (
            self._server is not None and self._server._process.poll() is not None
        )
        if is_late or result.crashed_server:
            self.close()
        return result

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None


def run_all(paths: list[Path], root: Path, options: argparse.Namespace) -> Iterator[FileResult]:
    waiting, busy = paths[::-1], list[Worker]()
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        idle = [Worker(options, Path(scratch, str(job))) for job in range(options.jobs)]
        for worker in idle:
            stack.callback(worker.close)
        while waiting or busy:
            while waiting and idle:
                busy.append(idle.pop())
                busy[-1].start(waiting.pop())
            ended, _, _ = select.select([worker.ended for worker in busy], [], [], 1)
            for worker in list(busy):
                is_late = time.monotonic() - worker.started > 4 * options.timeout
                if worker.ended in ended or is_late:
                    yield worker.finish(root, worker.ended not in ended)
                    busy.remove(worker)
                    idle.append(worker)


def print_failures(results: list[FileResult]) -> None:
    by_cause: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for function, (cause, where) in result.failures.items():
            by_cause[cause][result.name].append(f"{function} ({where})" if where else function)
    counts = {cause: sum(map(len, files.values())) for cause, files in by_cause.items()}
    for cause in sorted(counts, key=lambda cause: (-counts[cause], cause)):
        print(f"{counts[cause]:4}  {cause}")
        for name, functions in by_cause[cause].items():
            print(f"        {name}: {', '.join(functions)}")


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def parse_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("path", type=Path, help=f"a checkout, for its {DEFAULT_FOLDER}, or a folder or file of one")
    add("names", nargs="*", metavar="GLOB", help="only the files with such names")
    add("--backend", default="auto", help="of the targets GPU and Ascend (default: the server's)")
    add("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 4), help="files at a time")
    add("--timeout", type=float, default=60, help="seconds for a test; a file has 4 times that")
    add("--memory", type=int, default=4, metavar="GIB", help="for a file, and for its server")
    add("--min-files", type=int, default=0, metavar="N", help="fail if fewer pass whole")
    add("--min-functions", type=int, default=0, metavar="N", help="fail if fewer pass")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    root = options.path.resolve()
    root = root / DEFAULT_FOLDER if (root / DEFAULT_FOLDER).is_dir() else root
    paths, root = (
        ([root], root.parent) if root.is_file() else (sorted(root.rglob("test_*.py")), root)
    )
    patterns = options.names or ["*"]
    paths = [path for path in paths if any(fnmatch.fnmatch(path.name, one) for one in patterns)]
    if not paths:
        sys.exit(f"conformance: there is no such test file in {root}")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for module in (*PRELOADED, *(f"_pytest.{name}" for name in default_plugins)):
        importlib.import_module(module)
    gc.freeze()  # Or each fork would visit, and so copy, all that was imported.

    began, results = time.monotonic(), []
    for result in run_all(paths, root, options):
        results.append(result)
        progress = f"[{len(results)}/{len(paths)}] {result.name}"
        print(f"{progress} {result.outcome} in {result.seconds:.1f} s", file=sys.stderr)
    results.sort(key=lambda result: result.name)
    print_failures(results)
    files = Counter(result.outcome for result in results)
    functions = Counter(outcome for result in results for outcome in result.outcomes.values())
    backends = sorted({backend for result in results for backend in result.backends})
    crashes = [result.name for result in results if result.crashed_server]
    print(f"\nran on {' and '.join(backends) or 'nothing'}, in {time.monotonic() - began:.0f} s")
    print(f"files, whole: {tally(files)}\nfunctions: {tally(functions)}")
    if crashes:
        print(f"the server crashed in {', '.join(crashes)}")
    is_enough = (
        files["passed"] >= options.min_files and functions["passed"] >= options.min_functions
    )
    return 0 if is_enough and not crashes else 1


if __name__ == "__main__":
    sys.exit(main())
