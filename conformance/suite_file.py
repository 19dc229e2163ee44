"""Runs one file of MindSpore's tests in this process, and logs each outcome as it comes."""

from __future__ import annotations

import json
import re
import resource
import signal
import sys
from pathlib import Path
from typing import NoReturn, TextIO

import pytest

_MAX_CAUSE = 160


class TooSlow(BaseException):
    """No `except Exception` of a test's catches it."""


def cause_of(error: BaseException) -> str:
    """One line, alike for failures of one kind."""
    text = str(error).strip().partition("\n")[0]
    if "opserve lacks" in text:
        return re.sub(r"mindspore\.ops\.(\w+\.)*(?=[A-Z])", "the primitive ", text)
    if isinstance(error, AssertionError):
        return "an assertion fails"
    if isinstance(error, pytest.FixtureLookupError):
        return "a helper is named like a test"
    if isinstance(error, MemoryError):
        return "it needs more memory than is allowed"
    return f"{type(error).__name__}: {text}"[:_MAX_CAUSE]


class Log:
    """A plugin of pytest's. A case that has no line after its first was cut short."""

    def __init__(self, path: Path, file: TextIO, seconds: float) -> None:
        self._path = path
        self._file = file
        self._seconds = seconds

    def _write(self, case: str, outcome: str, cause: str = "", where: str = "") -> None:
        print(json.dumps([case, outcome, cause, where]), file=self._file, flush=True)

    def pytest_ignore_collect(self, collection_path: Path) -> bool:
        """Looking at each of its neighbours would take longer than most files do."""
        return collection_path != self._path

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            self._write(_name(item.nodeid), "pending")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._write("", "skipped")

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[object]
    ) -> None:
        if call.excinfo is None:
            return
        error = call.excinfo.value
        if call.when == "collect":
            self._write("", "failed", cause_of(error.__cause__ or error))
            return
        lines = [entry.lineno + 1 for entry in call.excinfo.traceback if entry.path == node.path]
        where = f"line {lines[-1]}" if lines else ""
        self._write(_name(node.nodeid), "failed", cause_of(error), where)

    def pytest_runtest_logstart(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, self._seconds)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "setup":
            signal.setitimer(signal.ITIMER_REAL, 0)
        if report.skipped or (report.passed and report.when == "call"):
            self._write(_name(report.nodeid), report.outcome)

    def pytest_unconfigure(self) -> None:
        from opserve.mindspore._runtime import runtime

        if runtime.is_connected:
            runtime.client.close()
            for backend in runtime.client._session.backends:
                self._write(backend, "backend")


def _name(node_id: str) -> str:
    return node_id.partition("::")[2]


def run(path: Path, log: Path, flags: list[str], seconds: float, memory: int) -> None:
    def give_up(*signal_and_frame: object) -> NoReturn:
        raise TooSlow(f"it took over {seconds:g} s")

    signal.signal(signal.SIGALRM, give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    # The tests import their helpers from the package `tests`, which may lack an __init__.py.
    sys.path[:0] = [str(folder.parent) for folder in path.parents if folder.name == "tests"][:1]
    flags = [
        *flags,
        "-c",
        "/dev/null",
        f"--rootdir={path.parent}",
        f"--confcutdir={path.parent}",
        "--assert=plain",
        "--tb=no",
    ]
    with log.open("w") as file:
        pytest.main(
            [str(path), "-p", "opserve.mindspore", "-p", "no:cacheprovider", *flags],
            [Log(path, file, seconds)],
        )
