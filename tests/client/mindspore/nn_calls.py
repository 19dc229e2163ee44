"""Calls of layers and of their functions, written to run on MindSpore as well."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def calls(ms: Any) -> dict[str, Callable[[], Any]]:
    """By name. `nn_results.json` has what MindSpore 2.0.0 gives for each."""
    nn, ops = ms.nn, ms.ops

    def data(*shape: int, shift: int = 0) -> Any:
        return ms.Tensor(np.sin(np.arange(np.prod(shape)) * 1.7 + shift).reshape(shape), ms.float32)

    def conv(layer: Any, weight: tuple[int, ...], *arguments: Any, **keywords: Any) -> Any:
        return layer(
            *arguments, has_bias=True, weight_init=data(*weight, shift=1), bias_init=0.5, **keywords
        )

    line, image, solid = data(1, 2, 5), data(1, 2, 4, 3), data(1, 2, 3, 2, 3)
    x, y, weight = data(3, 4), data(3, 4, shift=2), data(4) + 2
    chances, classes = (y + 1.1) / 2.2, ms.Tensor([2, 0, 3], ms.int32)
    signs = ms.Tensor(np.sign(y.asnumpy()))
    row_signs = ms.Tensor([1, -1, -1], ms.int32)
    return {
        "Conv1d": lambda: conv(nn.Conv1d, (2, 2, 3), 2, 2, 3, 2, "pad", 1)(line),
        "Conv2d": lambda: conv(nn.Conv2d, (2, 1, 3, 2), 2, 2, (3, 2), 2, group=2)(image),
        "Conv3d": lambda: conv(nn.Conv3d, (1, 2, 2, 2, 2), 2, 1, 2, pad_mode="valid")(solid),
        "Conv1dTranspose": lambda: conv(nn.Conv1dTranspose, (2, 1, 3), 2, 1, 3, 2)(line),
        "Conv2dTranspose": lambda: conv(nn.Conv2dTranspose, (2, 1, 3, 3), 2, 1, 3, 2, "pad", 1)(
            image
        ),
        "Conv3dTranspose": lambda: conv(nn.Conv3dTranspose, (2, 1, 2, 2, 2), 2, 1, 2)(solid),
        "conv1d": lambda: ops.conv1d(line, data(1, 2, 2), stride=2),
        "conv2d": lambda: ops.conv2d(image, data(1, 2, 2, 2), pad_mode="pad", padding=(1, 0)),
        "MaxPool1d": lambda: nn.MaxPool1d(3, 2, "same")(line),
        "MaxPool2d": lambda: nn.MaxPool2d(3, 2, "pad", 1, return_indices=True)(image),
        "MaxPool3d": lambda: nn.MaxPool3d(2, 1)(solid),
        "AvgPool1d": lambda: nn.AvgPool1d(3, 2, "pad", 1)(line),
        "AvgPool2d": lambda: nn.AvgPool2d(2, 2, "same")(image),
        "AvgPool3d": lambda: nn.AvgPool3d(2, 1)(solid),
        "avg_pool2d": lambda: ops.avg_pool2d(image, 2, 2, (1, 0, 0, 1), count_include_pad=False),
        "LPPool2d": lambda: nn.LPPool2d(2, 2, 1)(image),
        "AdaptiveAvgPool2d": lambda: nn.AdaptiveAvgPool2d((3, None))(image),
        "AdaptiveMaxPool2d": lambda: nn.AdaptiveMaxPool2d(2, True)(image),
        "MaxUnpool1d": lambda: nn.MaxUnpool1d(2)(data(1, 1, 2), ms.Tensor([[[1, 2]]])),
        "BatchNorm1d": lambda: nn.BatchNorm1d(4, gamma_init=weight).set_train()(x),
        "BatchNorm2d": lambda: nn.BatchNorm2d(2, moving_mean_init=0.5, moving_var_init=2)(image),
        "BatchNorm3d": lambda: nn.BatchNorm3d(2).set_train()(solid),
        "LayerNorm": lambda: nn.LayerNorm([4], gamma_init=weight)(x),
        "GroupNorm": lambda: nn.GroupNorm(1, 2, beta_init=0.5)(image),
        "linear": lambda: ops.interpolate(line, 3, mode="linear"),
        "bilinear": lambda: nn.Upsample((2, 4), mode="bilinear", align_corners=True)(image),
        "area": lambda: ops.interpolate(image, scale_factor=0.7, mode="area"),
        "L1Loss": lambda: nn.L1Loss("sum")(x, y),
        "MSELoss": lambda: nn.MSELoss()(x, y),
        "RMSELoss": lambda: nn.RMSELoss()(x, y),
        "HuberLoss": lambda: nn.HuberLoss("none", 0.7)(x, y),
        "BCELoss": lambda: nn.BCELoss(reduction="sum")(chances, (x + 1) / 2),
        "BCEWithLogitsLoss": lambda: nn.BCEWithLogitsLoss(pos_weight=weight)(x, chances),
        "KLDivLoss": lambda: nn.KLDivLoss("batchmean")(x, chances),
        "NLLLoss": lambda: nn.NLLLoss(weight, 0)(x, classes),
        "CrossEntropyLoss": lambda: nn.CrossEntropyLoss(weight, label_smoothing=0.1)(x, classes),
        "probabilities": lambda: ops.cross_entropy(x, chances, weight, label_smoothing=0.1),
        "sparse": lambda: nn.SoftmaxCrossEntropyWithLogits(True, "mean")(x, classes),
        "dense": lambda: nn.SoftmaxCrossEntropyWithLogits()(x, chances),
        "MarginRankingLoss": lambda: nn.MarginRankingLoss(0.3)(x, y, signs),
        "HingeEmbeddingLoss": lambda: nn.HingeEmbeddingLoss(0.3)(x, signs),
        "CosineEmbeddingLoss": lambda: nn.CosineEmbeddingLoss(-0.9, "none")(x, y, row_signs),
        "MultiLabelSoftMarginLoss": lambda: nn.MultiLabelSoftMarginLoss(weight)(x, chances),
        "GaussianNLLLoss": lambda: nn.GaussianNLLLoss(full=True)(x, y, chances),
        "PoissonNLLLoss": lambda: nn.PoissonNLLLoss(full=True)(x, chances * 4),
        "DiceLoss": lambda: nn.DiceLoss()(x, chances),
        "CTCLoss": lambda: nn.CTCLoss()(
            data(4, 1, 3), ms.Tensor([[1, 2]]), ms.Tensor([4]), ms.Tensor([2])
        ),
    }
