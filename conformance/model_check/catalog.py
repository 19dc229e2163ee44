"""Each real model: where its files come from, and the inputs that they run on."""

from __future__ import annotations

import hashlib
import inspect
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from bench.hub import REQUIREMENTS

from . import agreement, converted, detectors, networks, recurrent, texts
from .runtimes import Arrays

BATCHES = (1, 3)  # The exporters see a batch of 2.
SEQUENCE_LENGTHS = (7, 64)
ENVIRONMENT = Path(__file__).parents[1] / "models.yml"


@dataclass(frozen=True)
class Timed:
    """Inputs whose sizes all differ."""

    inputs: Callable[[int], Arrays]
    sizes: Sequence[int]
    state: tuple[str, ...] = ()  # How the names start of inputs that earlier runs would have given.


@dataclass(frozen=True)
class Sensitivity:
    """Of a model that amplifies rounding until ONNX Runtime differs from itself."""

    cuts: tuple[str, ...]  # Values at which to split it into parts that do not.
    distance: Callable[[np.ndarray, np.ndarray], float]  # Between outputs of the whole.
    bound: float  # On that distance.


@dataclass(frozen=True)
class Variant:
    """One file of a model."""

    origin: str
    path: Path
    runs: list[Arrays]
    timed: Timed | None = None
    float_model: Path | None = None  # If this one computes in integers.
    sensitivity: Sensitivity | None = None


def exported(export: partial[None], folder: Path, *sources: Path) -> Path:
    """The model's file, which is made again only if its recipe or one of `sources` has changed."""
    recipes = (Path(inspect.getfile(export.func)), ENVIRONMENT, *sources)
    stamp = folder / hashlib.sha256(b"".join(x.read_bytes() for x in recipes)).hexdigest()
    model = folder / "model.onnx"
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        export(model)
        stamp.touch()
    return model


def network(
    name: str, cache: Path, exporters: Sequence[str] = networks.EXPORTERS
) -> Iterator[Variant]:
    runs = [{"x": networks.NETWORKS[name].inputs(batch).numpy()} for batch in BATCHES]
    for exporter in exporters:
        export = partial(networks.export, name, exporter)
        yield Variant(exporter, exported(export, cache / f"{name}-{exporter}"), runs)


def quantized_resnet(name: str, cache: Path) -> Iterator[Variant]:
    (source,) = network("resnet18", cache, ["torchscript"])
    samples = [{"x": networks.NETWORKS["resnet18"].inputs(8).numpy()}]
    for form in ("QDQ", "QOperator"):
        export = partial(converted.quantize_statically, form, source.path, samples)
        path = exported(export, cache / f"{name}-{form}", source.path)
        yield Variant(form, path, source.runs, float_model=source.path)


def minilm(name: str, cache: Path) -> Iterator[Variant]:
    runs = [texts.sentences(batch, length) for batch in BATCHES for length in SEQUENCE_LENGTHS]
    timed = Timed(partial(texts.sentences, 1), range(8, 128, 3))
    source = Path(hf_hub_download(converted.MINILM, "onnx/model.onnx"))
    yield Variant("published", source, runs, timed)
    for level in ("O2", "O3"):
        export = partial(converted.optimize_minilm, level, cache)
        yield Variant(level, exported(export, cache / f"{name}-{level}", REQUIREMENTS), runs, timed)
    # Only their weights are quantised, so these two are held to the bound of floats.
    export = partial(converted.quantize_weights_to_4_bits, source)
    yield Variant("4-bit", exported(export, cache / f"{name}-4-bit"), runs)
    export = partial(converted.quantize_weights_to_nf4, source)
    yield Variant("bnb4", exported(export, cache / f"{name}-bnb4"), runs)
    quantized = Path(hf_hub_download(converted.MINILM, "onnx/model_quantized.onnx"))
    runs = [texts.prose(converted.MINILM, words) for words in range(4, 44, 3)]
    yield Variant("quantized", quantized, runs, float_model=source)


def t5(name: str, cache: Path) -> Iterator[Variant]:
    path = exported(partial(converted.export_t5, cache), cache / name, REQUIREMENTS)
    model = texts.T5(path)
    runs = [model.first_step(1, 7), model.first_step(3, 20, 4)]
    state = ("past_key_values", "encoder_hidden_states")
    timed = Timed(partial(model.first_step, 1), range(8, 128, 5), state)
    yield Variant("first-step", path, runs, timed)
    runs = [model.later_step(1, 7, 1), model.later_step(3, 20, 4)]
    timed = Timed(partial(model.later_step, 1, 30), range(1, 41), state)
    yield Variant("with-cache", path, runs, timed)


def piper(name: str, cache: Path) -> Iterator[Variant]:
    flows = tuple(f"/flow/flows.{i}/post/Conv_output_0" for i in (6, 4, 2, 0))
    sensitivity = Sensitivity(
        (*flows, "/dec/conv_pre/Conv_output_0"), agreement.relative_error, 1e-3
    )
    for voice in ("john", "ljspeech"):
        path = Path(hf_hub_download(texts.PIPER, texts.piper_file(voice)))
        inputs = partial(texts.piper, voice)
        timed = Timed(inputs, range(20, 100, 7))
        yield Variant(voice, path, [inputs(12), inputs(45)], timed, sensitivity=sensitivity)


def kokoro(name: str, cache: Path) -> Iterator[Variant]:
    cuts = (
        # A phase of thousands of radians, whose sine is taken.
        "/decoder/decoder/generator/m_source/l_sin_gen/Resize_1_output_0",
        # A spectrum whose angles are taken, also where it is only rounding.
        "/decoder/decoder/generator/STFT_output_0",
    )
    yield Variant(
        "published",
        Path(hf_hub_download(*texts.KOKORO)),
        [texts.kokoro(count) for count in (9, 26)],
        Timed(texts.kokoro, range(16, 64, 8)),
        sensitivity=Sensitivity(cuts, agreement.spectral_distance, 6),
    )


def detector(name: str, cache: Path) -> Iterator[Variant]:
    # They differ even once an R-CNN has resized and padded them.
    sizes = [(300, width) for width in (310, 340, 370, 430, 460)] + [(370, 300), (400, 300)]

    def picture(i: int) -> Arrays:
        return {"x": detectors.picture(sizes[i], 10 + i).numpy()}

    runs = [{"x": x.numpy()} for x in (*detectors.pictures(), detectors.blank())]
    path = exported(partial(detectors.export, name), cache / name, Path(networks.__file__))
    yield Variant("torchscript", path, runs, Timed(picture, range(len(sizes))))


def recurrent_network(name: str, cache: Path) -> Iterator[Variant]:
    def inputs(batch: int, length: int) -> Arrays:
        return {"x": recurrent.sequences(batch, length).numpy()}

    runs = [inputs(batch, length) for batch in BATCHES for length in SEQUENCE_LENGTHS]
    for exporter in networks.EXPORTERS:
        path = exported(partial(recurrent.export, name, exporter), cache / f"{name}-{exporter}")
        yield Variant(exporter, path, runs, Timed(partial(inputs, 1), range(8, 208, 5)))


# Each takes the model's name and the cache's folder.
MODELS: dict[str, Callable[[str, Path], Iterator[Variant]]] = {
    **dict.fromkeys(networks.NETWORKS, network),
    "resnet18_int8": quantized_resnet,
    "minilm": minilm,
    "t5": t5,
    "piper": piper,
    "kokoro": kokoro,
    **dict.fromkeys(detectors.DETECTORS, detector),
    **dict.fromkeys(recurrent.LAYERS, recurrent_network),
}
# The others have a dynamic batch alone, and `./dev bench` times their like.
TIMED = ["minilm", "t5", "piper", "kokoro", *detectors.DETECTORS, *recurrent.LAYERS]
