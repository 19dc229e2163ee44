"""Whole networks, with random weights, so that nothing is downloaded."""

import torch
from torch import Tensor, nn
from workloads import Shape, Workload

IMAGE = (3, 224, 224)


class Field(nn.Module):  # type: ignore[misc, unused-ignore]  # Any, where PyTorch is not installed.
    """One output of a model from `transformers`."""

    def __init__(self, model: nn.Module, output: str, *input_names: str) -> None:
        super().__init__()
        self.model, self.output, self.input_names = model, output, input_names
        for vector in (p for p in model.parameters() if p.dim() == 1):
            vector.data += 0.1 * torch.randn_like(vector)  # Zeros and ones could be optimised away.

    def forward(self, *inputs: Tensor) -> Tensor:
        y: Tensor = self.model(**dict(zip(self.input_names, inputs, strict=True)))[self.output]
        return y


class Unpadded(Field):
    """Adds a mask of ones. Without one, `transformers` uses an op that has no ONNX export."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return super().forward(*inputs, torch.ones_like(inputs[0]))


def resnet(name: str, batch: int) -> Workload:
    """With BatchNorm folded into the convolutions, and the pool in "same" mode."""
    from torch.fx.experimental.optimization import fuse
    from torchvision.models import get_model

    model = get_model(name).eval()
    model.maxpool = nn.MaxPool2d(3, stride=2, ceil_mode=True)
    model = fuse(model)
    for bias in (p for p in model.parameters() if p.dim() == 1):
        nn.init.normal_(bias, std=0.1)  # The exporter would merge equal biases.
    return Workload(model, [torch.randn(batch, *IMAGE)])


def calibrated(name: str, sample: Shape) -> nn.Module:
    """A torchvision model with BatchNorm fitted to a random sample, and then folded.

    As initialised, MobileNet's signal dies away, and its output would check nothing.
    """
    from torch.fx.experimental.optimization import fuse
    from torchvision.models import get_model

    model = get_model(name).eval().requires_grad_(False)
    for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)):
        norm.momentum = 1
        norm.weight.uniform_(0.3, 0.9)
        norm.bias.normal_(std=0.3)
        norm.train()
    model(torch.randn(sample))
    folded: nn.Module = fuse(model.eval())
    return folded


def mobilenet() -> Workload:
    return Workload(calibrated("mobilenet_v3_large", (2, *IMAGE)), [torch.randn(1, *IMAGE)])


def r3d() -> Workload:
    """On a clip of 16 frames."""
    return Workload(calibrated("r3d_18", (2, 3, 8, 64, 64)), [torch.randn(1, 3, 16, 112, 112)])


def vit(batch: int = 1, attention: str = "sdpa") -> Workload:
    """ViT-B/16, which is the configuration's default."""
    from transformers import ViTConfig, ViTForImageClassification

    model = ViTForImageClassification(ViTConfig(num_labels=1000, attn_implementation=attention))
    return Workload(Field(model, "logits", "pixel_values"), [torch.randn(batch, *IMAGE)])


def unmasked_vit(batch: int) -> Workload:
    """The same function, in a form that keeps flash attention when it is compiled or captured.

    There, `transformers` makes a mask of all ones, unless the kind of attention is new to it.
    """
    from transformers import AttentionInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    AttentionInterface.register("unmasked", sdpa_attention_forward)
    return vit(batch, "unmasked")


def distilgpt2() -> Workload:
    """GPT-2 with six layers. It gives the logits of every position, and no cache of keys."""
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=6, use_cache=False)
    module = Unpadded(GPT2LMHeadModel(config), "logits", "input_ids", "attention_mask").eval()
    return Workload(module, [torch.randint(config.vocab_size, (2, 16))])


def minilm(batch: int = 1) -> Workload:
    """The layout of all-MiniLM-L6-v2, on 128 tokens of which the last 8 are padding."""
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model = BertModel(config, add_pooling_layer=False)
    mask = (torch.arange(128) < 120).long().repeat(batch, 1)
    tokens = torch.randint(1000, config.vocab_size, mask.shape) * mask
    module = Field(model, "last_hidden_state", "input_ids", "attention_mask")
    return Workload(module, [tokens, mask])
