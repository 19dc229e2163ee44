"""A pytest plugin, which `./dev test` and `./dev python` load."""

import itertools
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from .server import PATIENCE_SECONDS, Argument, Server, serve


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Callable[..., Server]]:
    """Starts servers as `serve` does, each with a log of its own, until the test ends."""
    logs = (tmp_path / f"opserved{number}.log" for number in itertools.count())
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            serve(*flags, log_file=next(logs), **options)
        )


@pytest.fixture
def repository(tmp_path: Path) -> Path:
    """An empty model repository."""
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture(scope="session")
def cli() -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs $OPSERVE_PROGRAM to its end, and keeps its output. `options` go to subprocess.run."""

    def run(*arguments: Argument, **options: Any) -> subprocess.CompletedProcess[str]:  # noqa: ANN401
        command = [os.environ["OPSERVE_PROGRAM"], *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
        )

    return run
