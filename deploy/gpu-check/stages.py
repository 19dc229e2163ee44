"""The stages that time nothing. Each ends by the deadline that it is given."""

import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from bundle import BUNDLE, KERNEL_TESTS, OPSERVE, OPSERVED, SCRIPTS, WORKLOADS
from commands import Finished, run
from findings import Check, Verdict, judged
from served import self_check_time, served_checks, serving, start_check

CALL_SECONDS = 20

# racecheck looks only at our kernels, and the other two must see what the libraries write.
# initcheck misses what they write through sm_90's TMA, so it leaves their tests out.
LIBRARY_TESTS = [
    "MatMulTest.*",
    "ConvTest.Cudnn*",
    "ConvTest.Infinity*",
    "ConvTest.TakesMisaligned*",
]
SANITIZERS = {
    "memcheck": ([], []),
    "racecheck": (["--kernel-name", "kns=opserve"], []),
    "initcheck": ([], LIBRARY_TESTS),
}


def gtest_filter(tests: str, left_out: list[str]) -> str:
    """`tests` is a filter of GoogleTest's, which may have a negative part of its own."""
    wanted, _, unwanted = tests.partition("-")
    return f"--gtest_filter={wanted or '*'}-{':'.join(filter(None, [unwanted, *left_out]))}"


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
    tests: str  # A filter of the kernel tests.

    def start(self, deadline: float) -> list[Check]:
        flags = ["--backend", self.backend]
        with serving(OPSERVE, OPSERVED, self.backend, deadline, flags) as server:
            started, log = start_check(server), server.log()
        if self.backend != "cuda":
            return [started, Check("cuDNN's GPU", Verdict.SKIPPED, "it needs a GPU")]
        described = run([sys.executable, SCRIPTS / "cudnn_device.py"], deadline)
        return [
            started,
            self_check_time(log),
            replace(judged("cuDNN's GPU", described), log=described.log),
        ]

    def workloads(self, deadline: float) -> list[Check]:
        every = set(map(str, WORKLOADS.rglob("*.json")))
        on_host = set(map(str, WORKLOADS.glob("linear_algebra/*.json")))
        checks = self._test(sorted(every - on_host), deadline, "--no-fallback")
        return checks + (self._test(sorted(on_host), deadline) if on_host else [])

    def _test(self, files: list[str], deadline: float, *more_flags: str) -> list[Check]:
        """A fatal error ends the server, so the files after it get a new one."""
        flags = ["--backend", self.backend, *more_flags, "--json", "--timeout", str(CALL_SECONDS)]
        checks: list[Check] = []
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
        return served_checks(OPSERVE, OPSERVED, WORKLOADS / "pitfalls", self.backend, deadline)

    def kernel_tests(self, deadline: float) -> list[Check]:
        """A crash ends the program, so it starts again with the tests that have not run."""
        if self.backend != "cuda":
            return [Check("kernel_tests", Verdict.SKIPPED, "they need a GPU")]
        checks: list[Check] = []
        while True:
            not_seen = gtest_filter(self.tests, [check.name for check in checks])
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
            own_flags, left_out = SANITIZERS[tool]
            flags += ["--print-limit", "10", *own_flags]
            test_flags = ["--gtest_color=no", gtest_filter(self.tests, left_out)]
            finished = run([program, *flags, KERNEL_TESTS, *test_flags], deadline)
            if "Device not supported" in finished.log:
                return Check(tool, Verdict.SKIPPED, "compute-sanitizer does not support this GPU")
            if not finished.problem and not gtest_checks(finished.stdout):
                return Check(tool, Verdict.SKIPPED, "the filter leaves it no test")
            return judged(tool, finished)

        with ThreadPoolExecutor(len(SANITIZERS)) as pool:
            return list(pool.map(sanitize, SANITIZERS))
