"""One call of a layer of torch.nn, described as data, and its export."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.onnx._internal.exporter._registration import ONNXRegistry
from torch.utils import _pytree as pytree

Sizes = Mapping[str, int]
BATCH = "b"

# Making the exporter's table of ops anew takes most of a small export's time.
ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))


def listed(arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> str:
    return ", ".join([*map(repr, arguments), *(f"{k}={v!r}" for k, v in keywords.items())])


@dataclass(frozen=True)
class Random:
    """A tensor. `shape` is as in "b 4 h w", where a letter is a dynamic size."""

    shape: str
    kind: str = "normal"
    bound: int = 0  # Of an index.

    def __repr__(self) -> str:
        return f"{'' if self.kind == 'normal' else self.kind}{self.bound or ''}[{self.shape}]"

    def draw(self, sizes: Sizes) -> torch.Tensor:
        shape = [sizes[size] if size.isalpha() else int(size) for size in self.shape.split()]
        match self.kind:
            case "normal":
                return 3 * torch.randn(shape)
            case "probability":
                return 0.05 + 0.9 * torch.rand(shape)
            case "log_probability":
                return torch.randn(shape).log_softmax(-1)
            case "sign":
                return torch.randn(shape).sign()
            case "index":
                return torch.randint(self.bound, shape)
            case "mask":  # It never hides a row's first element.
                return (torch.rand(shape) < 0.3) & (torch.arange(shape[-1]) > 0)
        raise ValueError(self.kind)

    def dynamic_axes(self, names: str) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.shape.split()) if size in names}


@dataclass(frozen=True)
class Layer:
    """A class of torch.nn with its arguments. Calling it gives a case."""

    name: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]

    def __repr__(self) -> str:
        return f"{self.name}({listed(self.arguments, self.keywords)})"

    def __call__(self, *inputs: object, **keywords: object) -> Case:
        return Case(self, inputs, keywords)

    def build(self) -> nn.Module:
        def built(x: object) -> object:
            return x.build() if isinstance(x, Layer) else x.draw({}) if isinstance(x, Random) else x

        arguments, keywords = pytree.tree_map(built, (self.arguments, self.keywords))
        return getattr(nn, self.name)(*arguments, **keywords)


class Layers:
    """Stands for torch.nn, and only records the arguments."""

    def __getattr__(self, name: str) -> Callable[..., Layer]:
        return lambda *arguments, **keywords: Layer(name, arguments, keywords)


@dataclass(frozen=True)
class Case:
    layer: Layer
    inputs: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    training: bool = False
    caller: Callable[..., Any] | None = None  # It takes the layer, and then the inputs.

    def __repr__(self) -> str:
        notes = " training" * self.training + (f" {self.caller.__name__}" if self.caller else "")
        return f"{self.layer}({listed(self.inputs, self.keywords)}){notes}"

    def train(self) -> Case:
        return replace(self, training=True)

    def through(self, caller: Callable[..., Any]) -> Case:
        return replace(self, caller=caller)

    def tensors(self) -> dict[str, Random]:
        """The exported model's inputs."""
        leaves = pytree.tree_leaves((self.inputs, self.keywords))
        return {f"x{i}": x for i, x in enumerate(x for x in leaves if isinstance(x, Random))}

    def draw(self, sizes: Sizes) -> dict[str, torch.Tensor]:
        return {name: x.draw(sizes) for name, x in self.tensors().items()}


class Called(nn.Module):
    """A case as a module of tensors to tensors, with random weights and statistics."""

    def __init__(self, case: Case, sizes: Sizes) -> None:
        super().__init__()
        self.case = case
        self.layer = case.layer.build()
        self.eval()(*case.draw(sizes).values())  # A lazy layer makes its weights.
        for name, x in self.state_dict().items():
            if name.endswith("running_var"):
                x.uniform_(0.5, 2)
            elif x.is_floating_point():
                x.normal_(0, 0.4)
        self.train(case.training)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        inputs, keywords = pytree.tree_map_only(
            Random, lambda _: next(given), (self.case.inputs, self.case.keywords)
        )
        if self.case.caller:
            outputs = self.case.caller(self.layer, *inputs, **keywords)
        else:
            outputs = self.layer(*inputs, **keywords)
        return tuple(y for y in pytree.tree_leaves(outputs) if y is not None)


def export(module: Called, exporter: str, sizes: Sizes, dynamic: str, path: Path) -> None:
    """`dynamic` has the letters of the sizes that may vary."""
    # With what an earlier export leaves here, the next one fixes its sequence's length.
    for op in (torch.ops.aten.lstm.input, torch.ops.aten.gru.input):
        op._dispatch_cache.clear()
    case = module.case
    axes = {name: x.dynamic_axes(dynamic) for name, x in case.tensors().items()}
    options: dict[str, Any] = (
        {"dynamic_shapes": (tuple(axes.values()),), "external_data": False}
        if exporter == "dynamo"
        else {
            "dynamic_axes": axes,
            "training": torch.onnx.TrainingMode.PRESERVE,
            "do_constant_folding": not case.training,
        }
    )
    torch.onnx.export(
        module,
        tuple(case.draw(sizes).values()),
        path,
        input_names=list(axes),
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )
