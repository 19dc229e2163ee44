"""What the parts share: their flags, writing workload files, and `opserve test` on them."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Json = dict[str, Any]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser of the flags that `./dev conformance` gives every part."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--opserve", type=Path, required=True, metavar="PROGRAM")
    add("--opserved", type=Path, required=True, metavar="PROGRAM")
    add("--cache", type=Path, required=True, metavar="DIR", help="for what is slow to make")
    return parser


@dataclass(frozen=True)
class Verdict:
    """What `opserve test` says of one file."""

    passed: bool
    message: str
    fallbacks: list[str]
    error: Json | None  # `code`, `reason` and `message`, if the file could not run.


@dataclass(frozen=True)
class Opserve:
    """The command line. Each call has a private server."""

    cli: Path
    server: Path

    def call(self, *arguments: str | Path) -> Json:
        """The command's JSON document, which has `error` if it failed as a whole."""
        env = {**os.environ, "OPSERVE_SERVER_PROGRAM": str(self.server)}
        env.pop("OPSERVE_SERVER", None)
        done = subprocess.run(
            [self.cli, *arguments, "--json"], env=env, stdout=subprocess.PIPE, check=False
        )
        if not done.stdout:
            sys.exit(f"conformance: opserve {arguments[0]} ended with code {done.returncode}")
        document: Json = json.loads(done.stdout)
        return document

    def test(self, path: Path, backend: str, *flags: str) -> dict[Path, Verdict]:
        """The verdict on each workload file at or under `path`."""
        document = self.call("test", path, "--backend", backend, *flags)
        if "error" in document:
            sys.exit(f"conformance: {document['error']['message']}")
        return {
            Path(r["file"]): Verdict(r["passed"], r["message"], r["fallbacks"], r.get("error"))
            for r in document["results"]
        }


class WorkloadFile:
    """A workload file in the making, with its tensors in .npy files beside it."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._tensor_count = 0

    def tensor(self, array: np.ndarray, dtype: str | None = None) -> Json:
        """Saves `array` and gives its entry. `dtype` is for bfloat16, which is saved as float32."""
        dtype = dtype or array.dtype.name
        file = self.path.with_suffix(f".{self._tensor_count}.npy")
        self._tensor_count += 1
        np.save(file, np.asarray(array, np.float32 if dtype == "bfloat16" else dtype, order="C"))
        return {"dtype": dtype, "shape": list(array.shape), "file": file.name}

    def tensors(self, arrays: Mapping[str, np.ndarray]) -> Json:
        """A case's `inputs` or `expect`."""
        return {name: self.tensor(array) for name, array in arrays.items()}

    def write(self, workload: Json) -> Path:
        self.path.write_text(json.dumps({"name": self.path.stem, **workload}))
        return self.path
