"""Networks of pictures and volumes, and their export from PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import monai
import onnxscript
import timm
import torch
import torchvision
import transformers
from torch import nn
from torchvision import models

EXPORTERS = ("dynamo", "torchscript")
DEFORM_OPSET = 19  # The first with DeformConv.


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    sample_shape: tuple[int, ...]
    trained: bool = False

    def inputs(self, batch: int) -> torch.Tensor:
        """Noise over coarse blobs. Plain noise would pool to the same features in every sample."""
        generator = torch.Generator().manual_seed(batch)
        channels, *sizes = self.sample_shape
        blobs = torch.randn(batch, channels, *[3] * len(sizes), generator=generator)
        noise = torch.randn(batch, *self.sample_shape, generator=generator)
        return nn.functional.interpolate(blobs, sizes) + noise / 2


class Field(nn.Module):
    """One entry of a model's dictionary of outputs."""

    def __init__(self, model: nn.Module, key: str) -> None:
        super().__init__()
        self.model = model
        self.key = key

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[self.key]


class DeformableBlock(nn.Module):
    """A 3x3 convolution whose offsets, of a few cells, and masks are computed from its input."""

    def __init__(self, channels: int, stride: int, dilation: int, groups: int, mask: bool) -> None:
        super().__init__()
        window = {"kernel_size": 3, "stride": stride, "padding": dilation, "dilation": dilation}
        taps = 9 * groups
        self.offsets = nn.Conv2d(channels, 2 * taps, **window)
        self.masks = nn.Conv2d(channels, taps, **window) if mask else None
        self.conv = torchvision.ops.DeformConv2d(channels, 2 * channels, groups=groups, **window)
        self.norm = nn.BatchNorm2d(2 * channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        masks = self.masks(x).sigmoid() if self.masks else None
        return self.norm(self.conv(x, 4 * self.offsets(x), masks)).relu()


def deformable() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.ReLU(),
        DeformableBlock(16, stride=1, dilation=1, groups=1, mask=True),
        DeformableBlock(32, stride=2, dilation=1, groups=2, mask=True),
        DeformableBlock(64, stride=1, dilation=2, groups=1, mask=False),
        nn.Conv2d(128, 10, 1),
    )


def vit() -> nn.Module:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Field(model, "logits")


def deeplab() -> nn.Module:
    return Field(models.segmentation.deeplabv3_resnet50(weights_backbone=None), "out")


def unet3d() -> nn.Module:
    return monai.networks.nets.UNet(3, 1, 3, (16, 32, 64, 128), (2, 2, 2), num_res_units=2)


def from_timm(name: str) -> Network:
    return Network(lambda: timm.create_model(f"hf-hub:timm/{name}", pretrained=True), IMAGE, True)


IMAGE = (3, 224, 224)
NETWORKS = {
    "resnet18": from_timm("resnet18.a1_in1k"),
    "resnet50": from_timm("resnet50.a1_in1k"),
    "vit": Network(vit, IMAGE, trained=True),
    "mobilenet_v3_small": Network(models.mobilenet_v3_small, IMAGE),
    "mobilenet_v3_large": Network(models.mobilenet_v3_large, IMAGE),
    "convnext_tiny": Network(models.convnext_tiny, IMAGE),
    "deeplabv3": Network(deeplab, (3, 129, 161)),
    "r3d_18": Network(models.video.r3d_18, (3, 8, 64, 64)),
    "unet3d": Network(unet3d, (1, 32, 48, 40)),
    "deformable": Network(deformable, (3, 45, 52)),
}


@torch.no_grad()
def randomize(model: nn.Module, x: torch.Tensor) -> None:
    """Makes every layer count.

    A new network has biases of 0, layer scales of 1e-6 and statistics of 0 and 1, which would hide
    a fault in any of them, and can fade the input away.
    """
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.2)
        elif parameter.dim() == 1 or name.endswith("layer_scale"):
            parameter.uniform_(0.3, 0.9)
    for module in model.modules():
        # At full strength, 16 random branches amplify rounding until ONNX Runtime differs from
        # itself by half the tolerance, with and without its optimizer.
        if isinstance(module, models.resnet.Bottleneck):
            module.bn3.weight /= 4
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.momentum = 1  # Takes the statistics of `x`.
            module.train()
    model(x)
    model.eval()


def deform_conv_arguments(
    x: object, weight: object, offsets: object, mask: object, bias: object, *settings: int
) -> tuple[list[object], dict[str, Any]]:
    """DeformConv's inputs and attributes, from those of torchvision's op."""
    strides, pads, dilations = settings[0:2], settings[2:4], settings[4:6]
    group, offset_group, use_mask = settings[6:]
    return [x, weight, offsets, bias, *([mask] if use_mask else [])], {
        "strides": strides,
        "pads": pads * 2,
        "dilations": dilations,
        "group": group,
        "offset_group": offset_group,
    }


def deform_conv_for_dynamo(*arguments: Any) -> object:  # noqa: ANN401
    inputs, attributes = deform_conv_arguments(*arguments)
    return onnxscript.opset19.DeformConv(*inputs, **attributes)


def deform_conv_for_torchscript(graph: Any, *arguments: Any) -> object:  # noqa: ANN401
    settings = [int(constant.node().t("value")) for constant in arguments[5:]]
    inputs, attributes = deform_conv_arguments(*arguments[:5], *settings)
    return graph.op("DeformConv", *inputs, **{f"{k}_i": v for k, v in attributes.items()})


def export(name: str, exporter: str, path: Path) -> None:
    """Writes a model with the input `x`, the output `y` and a dynamic batch."""
    network = NETWORKS[name]
    torch.manual_seed(0)
    model = network.make().eval()
    if not network.trained:
        randomize(model, network.inputs(8))

    options: dict[str, Any] = {"opset_version": DEFORM_OPSET} if name == "deformable" else {}
    if exporter == "dynamo":
        options["dynamic_shapes"] = ({0: "batch"},)
        options["custom_translation_table"] = {
            torch.ops.torchvision.deform_conv2d.default: deform_conv_for_dynamo
        }
    else:
        options["dynamic_axes"] = {"x": {0: "batch"}, "y": {0: "batch"}}
        torch.onnx.register_custom_op_symbolic(
            "torchvision::deform_conv2d", deform_conv_for_torchscript, DEFORM_OPSET
        )
    torch.onnx.export(
        model,
        (network.inputs(2),),
        path,
        input_names=["x"],
        output_names=["y"],
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )
