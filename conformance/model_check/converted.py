"""Models as optimum and ONNX Runtime's tools export, optimise and quantise them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
from onnxruntime import quantization

from bench.hub import optimum

MINILM = "Xenova/all-MiniLM-L6-v2"


def optimize_minilm(level: str, cache: Path, path: Path) -> None:
    """`level` is optimum's, such as O2."""
    source = path.with_name("source")
    source.mkdir()
    for file in ("onnx/model.onnx", "config.json"):
        (source / Path(file).name).symlink_to(huggingface_hub.hf_hub_download(MINILM, file))
    command = ["onnxruntime", "optimize", f"-{level}", f"--onnx_model={source}"]
    optimum(cache, "optimum.commands.optimum_cli", *command, "-o", path.parent)
    path.symlink_to("model_optimized.onnx")


def export_t5(cache: Path, path: Path) -> None:
    """`path` is the merged decoder, and encoder_model.onnx is written beside it."""
    flags = ["--model", "google-t5/t5-small", "--task", "text2text-generation-with-past"]
    optimum(cache, "optimum.exporters.onnx", *flags, path.parent)
    path.symlink_to("decoder_model_merged.onnx")
    for branch in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
        path.with_name(branch).unlink()


def quantize_weights_to_4_bits(source: Path, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def quantize_weights_to_nf4(source: Path, path: Path) -> None:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, block_size=64)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: Iterable[dict[str, np.ndarray]]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._samples, None)


def quantize_statically(
    form: str, source: Path, samples: Iterable[dict[str, np.ndarray]], path: Path
) -> None:
    """`form` is QDQ or QOperator.

    Without VNNI, ONNX Runtime's integer kernels saturate on weights of 8 bits. QOperator runs those
    kernels even unoptimised, so its weights have 7. They have one scale a tensor, since by channel
    the quantiser raises an error where it has to make room for a bias.
    """
    quantization.quantize_static(
        source,
        path,
        Samples(samples),
        quantization.QuantFormat[form],
        per_channel=form == "QDQ",
        reduce_range=form == "QOperator",
        activation_type=quantization.QuantType["QInt8" if form == "QDQ" else "QUInt8"],
    )
