"""A pytest plugin that puts the installed tree in the place of the checkout's programs."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TREE = Path(os.environ["OPSERVE_TREE"])
CACHE = Path(os.environ["OPSERVE_CACHE"])
TOOLS = Path(os.environ["OPSERVE_CHECK_TOOLS"]) / "bin"
(VERSION,) = re.findall(r'kVersion = "(.*)"', (ROOT / "kernels/core/version.h").read_text())
WORKLOADS = ROOT / "tests/workloads"
ALL_PASSED = f"{len(list(WORKLOADS.rglob('*.json')))} passed, 0 failed"


def pytest_configure() -> None:
    os.environ["OPSERVE_PROGRAM"] = str(TREE / "bin/opserve")
    os.environ["OPSERVE_SERVER_PROGRAM"] = str(TREE / "bin/opserved")
    os.environ.pop("OPSERVE_SERVER", None)


def run(*command: object, **options: Any) -> str:  # noqa: ANN401
    """The standard output of a command that must succeed. `options` go to subprocess.run."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode != 0:
        output = done.stdout[-2000:] + done.stderr[-6000:]
        raise AssertionError(f"{words[0]} ended with {done.returncode}:\n{output}")
    return str(done.stdout)
