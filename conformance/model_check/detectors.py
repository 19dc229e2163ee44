"""torchvision's detectors with random weights, calibrated to find boxes, and their export."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torchvision.models import detection

from . import networks

LEAST_BOXES = 20
CALIBRATED_BOXES = 40  # In the picture that has fewest.
OUTPUTS = ("boxes", "scores", "labels")
SIZES = ((300, 400), (357, 311))  # The exporter sees the first.
CLASSES = 91  # The first is the background.
LOGIT_SPREAD, OFFSET_SPREAD = 1.5, 0.3  # Standard deviations.
BLANK_LOGIT = 40  # Of the background, on a blank picture.


@dataclass(frozen=True)
class Detector:
    """A model, and the parts of it that calibration changes."""

    model: nn.Module
    classifiers: list[nn.Module]  # Linear layers or 1x1 convolutions, as are the next.
    regressors: list[nn.Module]
    postprocessor: nn.Module  # It has `score_thresh`.
    outputs: tuple[str, ...] = OUTPUTS


def ssdlite() -> Detector:
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=CLASSES)
    classifiers = [block[-1] for block in model.head.classification_head.module_list]
    regressors = [block[-1] for block in model.head.regression_head.module_list]
    return Detector(model, classifiers, regressors, model)


def rcnn(make: Callable[..., nn.Module]) -> Detector:
    model = make(weights_backbone=None, num_classes=CLASSES, min_size=320, max_size=512)
    proposer, heads = model.rpn.head, model.roi_heads
    regressors = [proposer.cls_logits, proposer.bbox_pred, heads.box_predictor.bbox_pred]
    outputs: tuple[str, ...] = OUTPUTS
    if heads.has_mask():
        regressors.append(heads.mask_predictor.mask_fcn_logits)
        outputs += ("masks",)
    return Detector(model, [heads.box_predictor.cls_score], regressors, heads, outputs)


DETECTORS: dict[str, Callable[[], Detector]] = {
    "ssdlite": ssdlite,
    "faster_rcnn": lambda: rcnn(detection.fasterrcnn_resnet50_fpn),
    "mask_rcnn": lambda: rcnn(detection.maskrcnn_resnet50_fpn),
}


def picture(size: tuple[int, int], seed: int) -> torch.Tensor:
    """Coloured patches under noise, between 0 and 1."""
    generator = torch.Generator().manual_seed(seed)
    patches = nn.functional.interpolate(torch.rand(1, 3, 7, 7, generator=generator), size)[0]
    return 0.7 * patches + 0.3 * torch.rand(3, *size, generator=generator)


def pictures() -> list[torch.Tensor]:
    """Those in which there are boxes to find."""
    return [picture(size, seed) for seed, size in enumerate(SIZES)]


def blank() -> torch.Tensor:
    return torch.full((3, *SIZES[0]), 0.5)


def standardize(layer: nn.Module, spread: float) -> None:
    """At its next call, centres each of the layer's output channels and scales them all."""

    def hook(_: nn.Module, inputs: tuple[torch.Tensor], y: torch.Tensor) -> torch.Tensor:
        handle.remove()
        channels = y.transpose(0, 1).flatten(1)
        mean = channels.mean(1)
        scale = spread / (channels - mean[:, None]).std()
        layer.weight *= scale
        layer.bias.sub_(mean).mul_(scale)
        return layer(*inputs)

    handle = layer.register_forward_hook(hook)


def classifier_inputs(detector: Detector, x: torch.Tensor) -> list[torch.Tensor]:
    """What each classifier sees in a picture, with a row per candidate and a last column of 1."""
    rows = []

    def hook(_: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        rows.append(nn.functional.pad(inputs[0].movedim(1, -1).flatten(0, -2), (0, 1), value=1))

    handles = [layer.register_forward_pre_hook(hook) for layer in detector.classifiers]
    detector.model([x])
    for handle in handles:
        handle.remove()
    return rows


def teach_background(detector: Detector) -> None:
    """Raises the background's logit on the blank picture alone, by ridge regression.

    To random weights, a blank picture is as full of objects as any other.
    """
    seen = [classifier_inputs(detector, x) for x in (blank(), *pictures())]
    for layer, on_blank, *on_pictures in zip(detector.classifiers, *seen, strict=True):
        features = torch.cat([on_blank, *on_pictures]).double()
        gram = features.T @ features
        gram.diagonal().add_(1e-3 * gram.diagonal().mean())
        fit = torch.linalg.solve(gram, BLANK_LOGIT * on_blank.double().sum(0)).float()
        layer.weight.flatten(1)[::CLASSES] += fit[:-1]
        layer.bias[::CLASSES] += fit[-1]


@torch.no_grad()
def calibrate(detector: Detector) -> None:
    """Makes the scores differ from box to box, and lets only the highest pass."""
    model = detector.model.eval()
    for layer in detector.classifiers:
        standardize(layer, LOGIT_SPREAD)
    for layer in detector.regressors:
        standardize(layer, OFFSET_SPREAD)
    networks.randomize(model, [picture(SIZES[0], seed) for seed in range(4)])
    teach_background(detector)
    # Halfway between two scores, so that rounding moves no box across it.
    detector.postprocessor.score_thresh = min(
        float(model([x])[0]["scores"][CALIBRATED_BOXES - 1 : CALIBRATED_BOXES + 1].mean())
        for x in pictures()
    )


class OnePicture(nn.Module):
    """A detector on one picture, with its outputs in order."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.model = detector.model
        self.outputs = detector.outputs

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        (found,) = self.model([x])
        return tuple(found[name] for name in self.outputs)


def export(name: str, path: Path) -> None:
    """Writes a model with the input `x`, a picture of any size."""
    torch.manual_seed(0)
    detector = DETECTORS[name]()
    calibrate(detector)
    torch.onnx.export(
        OnePicture(detector).eval(),
        (pictures()[0],),
        path,
        input_names=["x"],
        output_names=list(detector.outputs),
        dynamic_axes={name: {0: "count"} for name in detector.outputs}
        | {"x": {1: "height", 2: "width"}, "masks": {0: "count", 2: "height", 3: "width"}},
        dynamo=False,
    )
