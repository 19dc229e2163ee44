"""Runs real models with `opserve run` and with ONNX Runtime, and compares their outputs."""

from __future__ import annotations

import hashlib
import logging
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import detectors
import huggingface_hub
import networks
import numpy as np
import onnxruntime
import torch
from common import Opserve, argument_parser

TOLERANCE = 1e-4  # Of the largest output.
BATCHES = (1, 3)  # The exporters see a batch of 2.
SEQUENCE_LENGTHS = (7, 64)
NAMES = [*networks.NETWORKS, "minilm", *detectors.DETECTORS]

Arrays = dict[str, np.ndarray]


class Failure(Exception):
    """Why a model has no error to report."""


def exported(export: Callable[[Path], None], folder: Path) -> Path:
    """The model's file, which is made again only if its recipe or the environment has changed."""
    recipes = (networks.__file__, detectors.__file__, Path(__file__).with_suffix(".yml"))
    stamp = folder / hashlib.sha256(b"".join(Path(x).read_bytes() for x in recipes)).hexdigest()
    model = folder / "model.onnx"
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        export(model)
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
    if name in detectors.DETECTORS:
        runs = [{"x": x.numpy()} for x in (*detectors.pictures(), detectors.blank())]
        yield "torchscript", exported(partial(detectors.export, name), cache / name), runs
        return
    runs = [{"x": networks.NETWORKS[name].inputs(batch).numpy()} for batch in BATCHES]
    for exporter in networks.EXPORTERS:
        export = partial(networks.export, name, exporter)
        yield exporter, exported(export, cache / f"{name}-{exporter}"), runs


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


def check_types(got: Arrays, want: Arrays) -> None:
    def types(arrays: Arrays) -> str:
        return ", ".join(f"{name} {x.dtype}{list(x.shape)}" for name, x in sorted(arrays.items()))

    if types(got) != types(want):
        raise Failure(f"got {types(got)}, want {types(want)}")


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.abs(got - want).max() / np.abs(want).max())


def tensor_error(got: Arrays, want: Arrays) -> float:
    """Of a model with one output, whose first axis is the batch."""
    ((name, y),) = want.items()
    if len(y) > 1 and np.abs(y[0] - y[1]).max() < 100 * TOLERANCE * np.abs(y).max():
        raise Failure("the output hardly depends on the input, so agreement would prove nothing")
    return relative_error(got[name], y)


def detection_error(got: Arrays, want: Arrays, picture: np.ndarray) -> float:
    """Boxes are matched by label and place, since rounding may swap two of nearly equal score."""
    count, is_blank = len(want["scores"]), np.ptp(picture) == 0
    if count > 0 if is_blank else count < detectors.LEAST_BOXES:
        raise Failure(f"the calibration failed: ONNX Runtime finds {count} boxes")
    if is_blank:
        return 0
    if (np.diff(got["scores"]) > 0).any():
        raise Failure("the boxes are not in order of score")
    ours, theirs = (np.lexsort((x["boxes"].sum(1), x["labels"])) for x in (got, want))
    if (got["labels"][ours] != want["labels"][theirs]).any():
        raise Failure("the labels differ")
    errors = [relative_error(got[name][ours], want[name][theirs]) for name in ("boxes", "scores")]
    return float(np.max(errors))


def check(opserve: Opserve, backend: str, model: Path, runs: list[Arrays]) -> tuple[bool, str]:
    """Whether every run agrees, and the error of each after the shape of its input."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    errors = {}
    for inputs in runs:
        want = dict(zip(names, session.run(None, inputs), strict=True))
        label = "x".join(map(str, next(iter(inputs.values())).shape))
        try:
            got = run_opserve(opserve, backend, model, inputs)
            check_types(got, want)
            if names == detectors.OUTPUTS:
                label += f", {len(want['boxes'])} boxes"
                errors[label] = detection_error(got, want, inputs["x"])
            else:
                errors[label] = tensor_error(got, want)
        except Failure as failure:
            return False, f"{label}: {failure}"
    report = "  ".join(f"{label}: {error:.1e}" for label, error in errors.items())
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
