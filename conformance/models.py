"""Runs real models with `opserve run` and with ONNX Runtime, and compares their outputs."""

from __future__ import annotations

import hashlib
import logging
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import networks
import numpy as np
import onnxruntime
import torch
from common import Opserve, argument_parser

TOLERANCE = 1e-4  # Of the largest output.
BATCHES = (1, 3)  # The exporters see a batch of 2.
SEQUENCE_LENGTHS = (7, 64)
NAMES = [*networks.NETWORKS, "minilm"]

Arrays = dict[str, np.ndarray]


class Failure(Exception):
    """Why a model has no error to report."""


def exported(name: str, exporter: str, cache: Path) -> Path:
    """The model's file, which is made again only if networks.py or the environment has changed."""
    recipe = Path(networks.__file__).read_bytes() + Path(__file__).with_suffix(".yml").read_bytes()
    stamp = cache / f"{name}-{exporter}" / hashlib.sha256(recipe).hexdigest()
    model = stamp.with_name("model.onnx")
    if not stamp.exists():
        shutil.rmtree(stamp.parent, ignore_errors=True)
        stamp.parent.mkdir(parents=True)
        networks.export(name, exporter, model)
        stamp.touch()
    return model


def sentences(batch: int, length: int) -> Arrays:
    """Random tokens. Each sentence after the first is padded more than the one before."""
    random = np.random.default_rng(length)
    lengths = length - np.arange(batch) * (length // batch)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape) * mask,
    }


def variants(name: str, cache: Path) -> Iterator[tuple[str, Path, list[Arrays]]]:
    """Each file of a model: where it comes from, its path, and the inputs of its runs."""
    if name == "minilm":
        file = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        yield "published", Path(file), [sentences(b, n) for b in BATCHES for n in SEQUENCE_LENGTHS]
        return
    runs = [{"x": networks.NETWORKS[name].inputs(batch).numpy()} for batch in BATCHES]
    for exporter in networks.EXPORTERS:
        yield exporter, exported(name, exporter, cache), runs


def run_opserve(opserve: Opserve, backend: str, model: Path, inputs: Arrays) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--backend", backend, "--no-fallback", "--output-dir", f"{folder}/outputs"]
        for name, array in inputs.items():
            np.save(f"{folder}/{name}.npy", array)
            flags += ["--input", f"{name}={folder}/{name}.npy"]
        document = opserve.call("run", model, *flags)
        if "error" in document:
            raise Failure(document["error"]["message"])
        return {output["name"]: np.load(output["file"]) for output in document["outputs"]}


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise Failure(f"got {got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}")
    largest = np.abs(want).max()
    if len(want) > 1 and np.abs(want[0] - want[1]).max() < 100 * TOLERANCE * largest:
        raise Failure("the output hardly depends on the input, so agreement would prove nothing")
    return float(np.abs(got - want).max() / largest)


def check(opserve: Opserve, backend: str, model: Path, runs: list[Arrays]) -> tuple[bool, str]:
    """Whether every run agrees, and the error of each after the shape of its input."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    (output,) = session.get_outputs()
    errors = {}
    for inputs in runs:
        shape = "x".join(map(str, next(iter(inputs.values())).shape))
        (want,) = session.run(None, inputs)
        try:
            got = run_opserve(opserve, backend, model, inputs)[output.name]
            errors[shape] = relative_error(got, want)
        except Failure as failure:
            return False, f"{shape}: {failure}"
    report = "  ".join(f"{shape}: {error:.1e}" for shape, error in errors.items())
    return all(error <= TOLERANCE for error in errors.values()), report


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--backend", default="cpu", choices=["cpu", "cuda", "reference"])
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no model is called {', '.join(sorted(unknown))}; see --help")
    # The exporters' advice would bury the results.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    opserve = Opserve(args.opserve, args.opserved)
    print(
        f"Error over the largest output, at most {TOLERANCE:.0e}: {args.backend} against "
        f"ONNX Runtime {onnxruntime.__version__}, with PyTorch {torch.__version__}'s exporters"
    )
    verdicts = []
    for name in args.names or NAMES:
        for origin, model, runs in variants(name, args.cache):
            passed, report = check(opserve, args.backend, model, runs)
            print(f"{'ok' if passed else 'FAIL':6}{name:20}{origin:13}{report}", flush=True)
            verdicts.append(passed)
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
