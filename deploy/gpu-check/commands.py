"""Runs a command within a time limit, and leaves nothing of it running."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any


@dataclass
class Finished:
    problem: str  # Empty if the command exited with 0.
    stdout: str = ""
    stderr: str = ""

    @property
    def log(self) -> str:
        return self.stdout + self.stderr

    def document(self) -> Any:  # noqa: ANN401  # Parsed JSON.
        """Standard output as JSON, or None."""
        try:
            return json.loads(self.stdout)
        except ValueError:
            return None


def run(command: Sequence[str | Path], deadline: float) -> Finished:
    """`deadline` is on the clock of time.monotonic."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        return Finished("no time was left for it")
    # Files rather than pipes, which a stray child could hold open.
    with (
        TemporaryFile("w+", errors="replace") as stdout,
        TemporaryFile("w+", errors="replace") as stderr,
    ):
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, process_group=0
            )
        except OSError as error:
            return Finished(f"it did not start: {error}")
        try:
            code = process.wait(seconds)
            problem = f"exit code {code}" if code > 0 else f"signal {-code}" if code else ""
        except subprocess.TimeoutExpired:
            problem = f"stopped at its limit of {seconds:.0f} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            # A process inside a hung driver call does not die at once.
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        stdout.seek(0)
        stderr.seek(0)
        return Finished(problem, stdout.read(), stderr.read())
