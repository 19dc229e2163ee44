# mypy: disable-error-code="import-not-found, import-untyped"
"""The models of --precisions, as ONNX files with samples. All but the U-Net are trained."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import samples
import timm
import torch
import transformers
from files import write_onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn
from workloads import Workload

TUNING_SAMPLES, UNSEEN_SAMPLES = 12, 5

Arrays = dict[str, np.ndarray]


class FirstOutput(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, model: nn.Module, *input_names: str) -> None:
        super().__init__()
        self.model, self.input_names = model, input_names

    def forward(self, *inputs: Tensor) -> Tensor:
        y: Tensor = self.model(**dict(zip(self.input_names, inputs, strict=True)))[0]
        return y


@dataclass
class Model:
    load: Callable[[], nn.Module]
    sample: Callable[[int], list[Tensor]]
    # ONNX Runtime's advice: calibrated scales for convolutional networks, else dynamic ones.
    is_convolutional: bool = False
    is_trained: bool = True
    openvino_takes_int8: bool = True


def from_timm(name: str) -> Model:
    load = partial(timm.create_model, f"hf-hub:timm/{name}", pretrained=True)
    return Model(load, samples.picture, is_convolutional=True)


def pretrained(kind: str, repository: str, *input_names: str, **settings: object) -> nn.Module:
    model = getattr(transformers, kind).from_pretrained(repository, **settings)
    return FirstOutput(model, *input_names)


def of_pictures(kind: str, repository: str, size: tuple[int, int] = (224, 224)) -> Model:
    load = partial(pretrained, kind, repository, "pixel_values")
    return Model(load, partial(samples.picture, size=size))


def of_text(kind: str, repository: str, **settings: object) -> Model:
    load = partial(pretrained, kind, repository, "input_ids", "attention_mask", **settings)
    return Model(load, partial(samples.text, repository))


def whisper_encoder(repository: str) -> Model:
    def load() -> nn.Module:
        encoder = transformers.WhisperModel.from_pretrained(repository).encoder
        return FirstOutput(encoder, "input_features")

    return Model(load, partial(samples.vowels, repository))


def unet() -> nn.Module:
    """Stable Diffusion's layout, with two fifths of its channels."""
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(block_out_channels=(128, 256, 512, 512), cross_attention_dim=768)
    return FirstOutput(model, "sample", "timestep", "encoder_hidden_states")


CLASSIFIER = "AutoModelForImageClassification"
MODELS = {
    "resnet18": from_timm("resnet18.a1_in1k"),
    "resnet50": from_timm("resnet50.a1_in1k"),
    "mobilenet": from_timm("mobilenetv3_large_100.ra_in1k"),
    "efficientnet": from_timm("efficientnet_b0.ra_in1k"),
    "vit": of_pictures(CLASSIFIER, "google/vit-base-patch16-224"),
    "swin": of_pictures(CLASSIFIER, "microsoft/swin-tiny-patch4-window7-224"),
    "detr": of_pictures("DetrForObjectDetection", "facebook/detr-resnet-50", (384, 512)),
    "minilm": of_text("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "distilbert": of_text("AutoModel", "distilbert/distilbert-base-uncased"),
    "whisper": whisper_encoder("openai/whisper-tiny"),
    # OpenVINO crashes as it compiles the quantised file.
    "unet": Model(unet, samples.latents, True, is_trained=False, openvino_takes_int8=False),
    "distilgpt2": of_text("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False),
}


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: list[Arrays]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> Arrays | None:
        return next(self._inputs, None)


class Files:
    """A model's folder in the cache, which is filled on first use."""

    def __init__(self, name: str, cache: Path) -> None:
        self._folder = cache / "trained" / name
        self.floats, self.quantized = self._folder / "model.onnx", self._folder / "int8.onnx"
        if not (self._folder / "complete").exists():
            print(f"exporting {name} to {self._folder}", file=sys.stderr)
            self._export(MODELS[name])
            (self._folder / "complete").touch()

    def tuning_samples(self) -> list[Arrays]:
        return self._samples()[:TUNING_SAMPLES]

    def unseen_samples(self) -> list[Arrays]:
        return self._samples()[TUNING_SAMPLES:]

    def _samples(self) -> list[Arrays]:
        count = TUNING_SAMPLES + UNSEEN_SAMPLES
        return [dict(np.load(self._folder / f"{number}.npz")) for number in range(count)]

    def _export(self, model: Model) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        for number in range(TUNING_SAMPLES + UNSEEN_SAMPLES):
            inputs = {f"x{i}": x.numpy() for i, x in enumerate(model.sample(number))}
            np.savez(self._folder / f"{number}.npz", allow_pickle=False, **inputs)
        torch.manual_seed(0)
        module = model.load().eval().requires_grad_(False)
        write_onnx(Workload(module, model.sample(0)), self.floats)
        if model.is_convolutional:
            calibration = Calibration(self.tuning_samples())
            quantization.quantize_static(self.floats, self.quantized, calibration, per_channel=True)
        else:
            quantization.quantize_dynamic(
                self.floats, self.quantized, op_types_to_quantize=["MatMul"]
            )


def in_four_bits(model: Path, accuracy_level: int) -> Path:
    """Its matmuls' weights in blocks of 32, in a file that is made beside it on first use."""
    file = model.with_name(f"four_bits_{accuracy_level}.onnx")
    if not file.exists():
        quantizer = MatMulNBitsQuantizer(
            str(model), block_size=32, is_symmetric=True, accuracy_level=accuracy_level
        )
        quantizer.process()
        quantizer.model.save_model_to_file(str(file.with_suffix(".writing")))
        file.with_suffix(".writing").replace(file)
    return file
