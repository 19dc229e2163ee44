"""Exports a case, runs it on PyTorch and ONNX Runtime, and caches all that."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch

from . import layer_case
from .layer_case import BATCH, Called, Case
from .runtimes import Arrays, Peer

EXPORT_SIZES = {"b": 3, "t": 7, "s": 10, "d": 6, "h": 9, "w": 12}
RUN_SIZES = (
    {"b": 2, "t": 4, "s": 6, "d": 5, "h": 8, "w": 11},
    {"b": 5, "t": 9, "s": 3, "d": 7, "h": 13, "w": 10},
)
NOT_EXPORTED, NOT_RUN = "not exportable", "refused by ONNX Runtime"


@dataclass(frozen=True)
class Run:
    inputs: Arrays
    peer: Arrays
    pytorch: list[np.ndarray]


@dataclass(frozen=True)
class Export:
    model: onnx.ModelProto
    runs: list[Run]
    dynamic: str  # The letters of the sizes that vary.


@dataclass(frozen=True)
class Skip:
    kind: str
    reason: str


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """A failed export prints its graph, partly from C++."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
        try:
            for descriptor in saved:
                os.dup2(null.fileno(), descriptor)
            yield
        finally:
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)


def root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).split())[:200]


def attempt(case: Case, exporter: str, dynamic: str) -> Export | Skip:
    """An error of PyTorch's own run is a fault in the case, and is raised."""
    torch.manual_seed(0)
    module = Called(case, EXPORT_SIZES)
    drawn = [case.draw(EXPORT_SIZES | {x: sizes[x] for x in dynamic}) for sizes in RUN_SIZES]
    expected = [[y.detach().numpy() for y in module(*x.values())] for x in drawn]
    try:
        with TemporaryDirectory() as folder, silence():
            path = Path(folder, "model.onnx")
            layer_case.export(module, exporter, EXPORT_SIZES, dynamic, path)
            model = onnx.load(path)
    except Exception as error:
        return Skip(NOT_EXPORTED, root_cause(error))
    try:
        peer = Peer(model, threads=1)
        inputs = [{name: x[name].numpy() for name in peer.inputs} for x in drawn]
        runs = [Run(x, peer.run(x), y) for x, y in zip(inputs, expected, strict=True)]
    except Exception as error:
        return Skip(NOT_RUN, root_cause(error))
    return Export(model, runs, dynamic)


def most_dynamic(case: Case, exporter: str) -> Export | Skip:
    """With every size dynamic, or else the batch alone, or else none."""
    letters = "".join(x for x in EXPORT_SIZES if any(x in t.shape for t in case.tensors().values()))
    for dynamic in dict.fromkeys([letters, BATCH * (BATCH in letters), ""]):
        result = attempt(case, exporter, dynamic)
        if isinstance(result, Export):
            break
    return result


def exported(case: Case, exporter: str, cache: Path) -> Export | Skip:
    files = (__file__, layer_case.__file__, Path(__file__).parents[1] / "models.yml")
    recipe = f"{case} {exporter} {inspect.getsource(case.caller) if case.caller else ''}"
    digest = hashlib.sha256(recipe.encode() + b"".join(Path(x).read_bytes() for x in files))
    path = cache / f"{case.layer.name}-{exporter}-{digest.hexdigest()[:12]}.pickle"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_bytes(pickle.dumps(most_dynamic(case, exporter)))
        path.with_suffix(".part").rename(path)
    result: Export | Skip = pickle.loads(path.read_bytes())
    return result
