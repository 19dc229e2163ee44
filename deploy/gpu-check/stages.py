"""The checks. Each stage ends by the deadline that it is given."""

import os
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from commands import Finished, run
from findings import Check, Verdict
from served import served_checks

SCRIPTS = Path(__file__).resolve().parent
BUNDLE = SCRIPTS.parent
OPSERVE, OPSERVED, KERNEL_TESTS = (
    BUNDLE / "bin" / name for name in ("opserve", "opserved", "kernel_tests")
)

# The least speed over PyTorch on a GPU. Any other row must be level with it.
BARS = {
    "maxpool_2x2": 1.4,
    "maxpool_3x3_same": 1.4,
    "conv3d_seed_fp16": 2,
    "fused_net_seed": 3,
    "fused_net_large": 3,
}
ROW_SECONDS = 60
CALL_SECONDS = 20

# racecheck looks only at our kernels, and the other two must see what the libraries write.
# initcheck misses what they write through sm_90's TMA, so it leaves their tests out.
SANITIZERS = {
    "memcheck": ([], "*"),
    "racecheck": (["--kernel-name", "kns=opserve"], "*"),
    "initcheck": (
        [],
        "*-MatMulTest.*:ConvTest.Cudnn*:ConvTest.Infinity*:ConvTest.TakesMisaligned*",
    ),
}


def judged(name: str, finished: Finished) -> Check:
    if finished.problem:
        return Check(name, Verdict.FAILED, finished.problem, finished.log)
    return Check(name, Verdict.PASSED)


def with_ending(checks: list[Check], name: str, finished: Finished) -> list[Check]:
    """Adds a failure if the program ran nothing, or failed in a way that no check explains."""
    if finished.problem and all(check.verdict != Verdict.FAILED for check in checks):
        return [*checks, judged(name, finished)]
    return checks or [Check(name, Verdict.FAILED, "it ran nothing", finished.log)]


def workload_check(result: dict[str, Any]) -> Check:
    name = os.path.relpath(result["file"], BUNDLE)
    if result["passed"]:
        return Check(name, Verdict.PASSED)
    return Check(name, Verdict.FAILED, log=result["message"])


def gtest_checks(output: str) -> list[Check]:
    """From the console, which unlike GoogleTest's reports survives a crash."""
    verdicts = {"OK": Verdict.PASSED, "SKIPPED": Verdict.SKIPPED}
    checks = []
    for test in output.split("[ RUN      ] ")[1:]:
        name, _, log = test.partition("\n")
        end = re.search(r"\[ +(OK|SKIPPED|FAILED) +\] ", log)
        if end is None:
            checks.append(Check(name, Verdict.FAILED, "the run ended in this test", log))
        else:
            verdict = verdicts.get(end[1], Verdict.FAILED)
            checks.append(Check(name, verdict, log=log[: end.start()]))
    return checks


@dataclass
class Stages:
    backend: str
    rows: list[str]
    bench_seconds: float

    def start(self, deadline: float) -> list[Check]:
        if self.backend != "cuda":
            return [self.server(deadline), Check("cuDNN's GPU", Verdict.SKIPPED, "it needs a GPU")]
        server = self.server(deadline)
        described = run([sys.executable, SCRIPTS / "cudnn_device.py"], deadline)
        return [server, replace(judged("cuDNN's GPU", described), log=described.log)]

    def server(self, deadline: float) -> Check:
        finished = run([OPSERVE, "info", "--backend", self.backend, "--json"], deadline)
        if finished.problem:
            return judged("server", finished)
        (backend,) = (b for b in finished.document()["backends"] if b["name"] == self.backend)
        verdict = Verdict.PASSED if backend["available"] else Verdict.FAILED
        return Check("server", verdict, backend["description"])

    def workloads(self, deadline: float) -> list[Check]:
        """A fatal error ends the server, so the files after it get a new one."""
        flags = ["--backend", self.backend, "--no-fallback", "--json"]
        flags += ["--timeout", str(CALL_SECONDS)]
        checks: list[Check] = []
        files = sorted(str(file) for file in (BUNDLE / "workloads").rglob("*.json"))
        while True:
            finished = run([OPSERVE, "test", *files, *flags], deadline)
            results = (finished.document() or {}).get("results", [])
            files = [r["file"] for r in results if r["message"].startswith("not run: ")]
            checks += with_ending(
                [workload_check(r) for r in results if r["file"] not in files],
                "opserve test",
                finished,
            )
            if not files:
                return checks

    def one_server(self, deadline: float) -> list[Check]:
        workloads = BUNDLE / "workloads/pitfalls"
        return served_checks(OPSERVE, OPSERVED, workloads, self.backend, deadline)

    def kernel_tests(self, deadline: float) -> list[Check]:
        """A crash ends the program, so it starts again with the tests that have not run."""
        if self.backend != "cuda":
            return [Check("kernel_tests", Verdict.SKIPPED, "they need a GPU")]
        checks: list[Check] = []
        while True:
            not_seen = "--gtest_filter=*-" + ":".join(check.name for check in checks)
            # Stopping at a failure keeps a sticky error from failing the next test too.
            flags = ["--gtest_color=no", "--gtest_fail_fast", not_seen]
            finished = run([KERNEL_TESTS, *flags], deadline)
            ran = gtest_checks(finished.stdout)
            failed = next((i for i, c in enumerate(ran) if c.verdict == Verdict.FAILED), None)
            if failed is None:
                is_done = checks and not finished.problem
                return checks + (ran if is_done else with_ending(ran, "kernel_tests", finished))
            if ran[failed].note:
                ran[failed].note += f" ({finished.problem})"
                ran[failed].log += finished.stderr
            checks += ran[: failed + 1]

    def sanitizers(self, deadline: float) -> list[Check]:
        """Over the kernel tests, whose tensors each have an allocation of exactly their size."""
        path = f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin"
        program = shutil.which("compute-sanitizer", path=path)

        def sanitize(tool: str) -> Check:
            if self.backend != "cuda":
                return Check(tool, Verdict.SKIPPED, "it needs a GPU")
            if program is None:
                return Check(tool, Verdict.SKIPPED, "compute-sanitizer is not installed")
            # The libraries probe the driver with calls that may fail.
            flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            own_flags, tests = SANITIZERS[tool]
            flags += ["--print-limit", "10", *own_flags]
            test_flags = ["--gtest_color=no", f"--gtest_filter={tests}"]
            finished = run([program, *flags, KERNEL_TESTS, *test_flags], deadline)
            if "Device not supported" in finished.log:
                return Check(tool, Verdict.SKIPPED, "compute-sanitizer does not support this GPU")
            return judged(tool, finished)

        with ThreadPoolExecutor(len(SANITIZERS)) as pool:
            return list(pool.map(sanitize, SANITIZERS))

    def benchmark(self, deadline: float) -> list[Check]:
        """A process a row, so that one row's failure spares the others."""
        return [self.row(row, min(deadline, time.monotonic() + ROW_SECONDS)) for row in self.rows]

    def row(self, name: str, deadline: float) -> Check:
        flags = ["--only", name, "--device", self.backend, "--seconds", str(self.bench_seconds)]
        flags += ["--threads", "1", "--opserve", str(OPSERVE), "--opserved", str(OPSERVED)]
        finished = run([sys.executable, "-B", BUNDLE / "bench/run.py", "--json", *flags], deadline)
        if finished.problem:
            return judged(name, finished)
        (result,) = finished.document()["workloads"]
        times = {contestant: timing["min_ms"] for contestant, timing in result["timings"].items()}
        peers = [ms for contestant, ms in times.items() if contestant.startswith("torch")]
        if not peers:
            return Check(name, Verdict.SKIPPED, result["skipped"]["torch"])
        ours, theirs = times["opserve"], min(peers)
        note = f"{ours:.4f} ms, PyTorch {theirs:.4f} ms, ratio {theirs / ours:.2f}"
        if self.backend != "cuda":
            return Check(name, Verdict.PASSED, note)
        bar = BARS.get(name, 1)
        if theirs / ours < bar:
            return Check(name, Verdict.FAILED, f"{note}: right, but under the bar of {bar}")
        return Check(name, Verdict.PASSED, f"{note}, bar {bar}")
