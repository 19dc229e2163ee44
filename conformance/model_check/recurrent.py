"""Recurrent networks with random weights, and their export from PyTorch."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import nn

LAYERS = {"lstm": nn.LSTM, "gru": nn.GRU}
FEATURES, HIDDEN = 128, 256


def sequences(batch: int, length: int) -> torch.Tensor:
    return torch.randn(batch, length, FEATURES, generator=torch.Generator().manual_seed(length))


def export(name: str, exporter: str, path: Path) -> None:
    """Writes two bidirectional layers, whose input `x` has a dynamic batch and length."""
    torch.manual_seed(0)
    model = LAYERS[name](FEATURES, HIDDEN, num_layers=2, bidirectional=True, batch_first=True)
    states = ["h", "c"] if name == "lstm" else ["h"]
    axes = {0: "batch", 1: "length"}
    sizes = (
        {"dynamic_shapes": (axes,)}
        if exporter == "dynamo"
        else {"dynamic_axes": {"x": axes, "y": axes} | {state: {1: "batch"} for state in states}}
    )
    torch.onnx.export(
        model.eval(),
        (sequences(2, 5),),
        path,
        input_names=["x"],
        output_names=["y", *states],
        dynamo=exporter == "dynamo",
        verbose=False,
        **sizes,
    )
