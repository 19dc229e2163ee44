"""The cases of layers.py: each class of torch.nn, in each way that it exports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import Module, functional
from torch.nn.utils import rnn

from .layer_case import Case, Layers, Random

# These have no forward of their own.
ABSTRACT = {
    *("Container", "Module", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList"),
    *("RNNBase", "RNNCellBase"),
}

nn = Layers()
ROWS, STEPS, MEMORY = Random("b 8"), Random("b t 8"), Random("b s 8")
SIGNAL, IMAGE, VOLUME = Random("b 4 w"), Random("b 4 h w"), Random("b 4 d h w")
SPATIAL = {1: SIGNAL, 2: IMAGE, 3: VOLUME}


def layer(name: str, *arguments: object, **keywords: object) -> Any:  # noqa: ANN401
    return getattr(nn, name)(*arguments, **keywords)


def activations() -> Iterator[Case]:
    for name in (
        *("CELU", "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh"),
        *("Identity", "LeakyReLU", "LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "RReLU", "SELU"),
        *("Sigmoid", "SiLU", "Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink"),
    ):
        yield layer(name)(STEPS)
    for name in ("LogSoftmax", "Softmax", "Softmin"):
        yield layer(name, 1)(STEPS)
    yield nn.CELU(0.5)(STEPS)
    yield nn.GELU("tanh")(STEPS)
    yield nn.PReLU(4)(IMAGE)
    yield nn.Softmax2d()(IMAGE)
    yield nn.Softplus(2, 5)(STEPS)
    yield nn.Threshold(0.5, -2.0)(STEPS)
    yield nn.Threshold(0, 0)(STEPS)


def dropouts() -> Iterator[Case]:
    """In training, only a rate of 0 gives a result that does not depend on the draws."""
    for name in ("AlphaDropout", "Dropout", "FeatureAlphaDropout"):
        yield layer(name, 0.5)(IMAGE)
    for n, x in SPATIAL.items():
        yield layer(f"Dropout{n}d")(x)
    yield nn.Dropout(0.0)(IMAGE).train()
    yield nn.Dropout2d(0.0)(IMAGE).train()


def convolutions() -> Iterator[Case]:
    for n, x in SPATIAL.items():
        yield layer(f"Conv{n}d", 4, 6, 3, stride=2, padding=1, groups=2)(x)
        yield layer(f"ConvTranspose{n}d", 4, 6, 3, 2, padding=1, output_padding=1, groups=2)(x)
        yield layer(f"LazyConv{n}d", 5, 2, dilation=2, bias=False)(x)
        yield layer(f"LazyConvTranspose{n}d", 5, 2, dilation=2, bias=False)(x)
    yield nn.Conv2d(4, 4, (2, 3), padding="same", groups=4)(IMAGE)
    yield nn.Conv2d(4, 6, 3)(Random("4 h w"))
    for mode in ("reflect", "replicate", "circular"):
        yield nn.Conv2d(4, 6, 3, padding=1, padding_mode=mode)(IMAGE)
    yield nn.Unfold((2, 3), dilation=2, padding=1, stride=(1, 2))(IMAGE)
    yield nn.Fold((4, 5), 2)(Random("b 12 12"))
    yield nn.Fold((5, 5), 2, dilation=2, padding=1, stride=2)(Random("b 8 9"))


def after_max_pool(unpool: Module, x: torch.Tensor) -> torch.Tensor:
    pool = getattr(functional, f"max_pool{x.dim() - 2}d")
    return unpool(*pool(x, 2, return_indices=True), output_size=x.shape[2:])


def after_even_max_pool(unpool: Module, x: torch.Tensor) -> torch.Tensor:
    return unpool(*functional.max_pool2d(x, 2, return_indices=True))


def pools() -> Iterator[Case]:
    for n, x in SPATIAL.items():
        yield layer(f"AvgPool{n}d", 3, 2, 1)(x)
        yield layer(f"MaxPool{n}d", 3, 2, 1)(x)
        yield layer(f"MaxPool{n}d", 2, dilation=2, return_indices=True)(x)
        yield layer(f"MaxUnpool{n}d", 2)(x).through(after_max_pool)
        yield layer(f"LPPool{n}d", 2, 3, 2)(x)
        for kind in ("Avg", "Max"):
            yield layer(f"Adaptive{kind}Pool{n}d", 1)(x)
            yield layer(f"Adaptive{kind}Pool{n}d", 3)(x)
    yield nn.MaxUnpool2d(2)(Random("b 4 6 8")).through(after_even_max_pool)
    yield nn.AdaptiveAvgPool2d((5, 4))(IMAGE)
    yield nn.AdaptiveMaxPool2d(3, return_indices=True)(IMAGE)
    yield nn.AvgPool2d(3, 2, 1, ceil_mode=True)(IMAGE)
    yield nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)(IMAGE)
    yield nn.AvgPool2d(2, divisor_override=3)(IMAGE)
    yield nn.MaxPool2d(3, 2, ceil_mode=True)(IMAGE)
    yield nn.LPPool2d(4, 2, ceil_mode=True)(IMAGE)
    for n in (2, 3):
        samples = Random(f"3 4 {n}", "probability")
        x = Random(SPATIAL[n].shape.replace("b", "3"))
        yield layer(f"FractionalMaxPool{n}d", 2, output_size=3, _random_samples=samples)(x)


def paddings() -> Iterator[Case]:
    for n, x in SPATIAL.items():
        widths = (1, 2, 3, 0, 2, 1)[: 2 * n]
        for kind in ("Circular", "Reflection", "Replication", "Zero"):
            yield layer(f"{kind}Pad{n}d", widths)(x)
        yield layer(f"ConstantPad{n}d", widths, 1.5)(x)
    for kind in ("Reflection", "Replication", "Zero"):
        yield layer(f"{kind}Pad2d", (-1, 2, 1, -2))(IMAGE)


def norms() -> Iterator[Case]:
    for n, x in SPATIAL.items():
        yield layer(f"BatchNorm{n}d", 4)(x)
        yield layer(f"BatchNorm{n}d", 4)(x).train()
        yield layer(f"InstanceNorm{n}d", 4, affine=n != 2)(x)
        yield layer(f"LazyBatchNorm{n}d", affine=False)(x)
        yield layer(f"LazyInstanceNorm{n}d")(x)
    yield nn.BatchNorm1d(8)(ROWS)
    yield nn.BatchNorm1d(8)(ROWS).train()
    yield nn.BatchNorm2d(4, track_running_stats=False)(IMAGE)
    yield nn.InstanceNorm2d(4, track_running_stats=True)(IMAGE).train()
    yield nn.SyncBatchNorm(4)(IMAGE)
    yield nn.GroupNorm(2, 4)(IMAGE)
    yield nn.GroupNorm(1, 4, affine=False)(SIGNAL)
    yield nn.LayerNorm(8)(STEPS)
    yield nn.LayerNorm((3, 8), elementwise_affine=False)(Random("b t 3 8"))
    yield nn.RMSNorm(8)(STEPS)
    yield nn.LocalResponseNorm(3, alpha=0.1)(IMAGE)
    yield nn.LocalResponseNorm(2, alpha=0.1)(SIGNAL)
    yield nn.CrossMapLRN2d(3, alpha=0.1)(IMAGE)


def on_packed(recurrent: Module, x: torch.Tensor, cut: torch.Tensor) -> tuple[object, object]:
    """Each sequence is shorter than `x` by its element of `cut`."""
    packed = rnn.pack_padded_sequence(x, x.shape[0] - cut, enforce_sorted=False)
    y, state = recurrent(packed)
    return rnn.pad_packed_sequence(y)[0], state


def recurrent_layers() -> Iterator[Case]:
    steps, state, states = Random("t b 8"), Random("b 6"), Random("2 b 6")
    for name in ("RNN", "GRU", "LSTM"):
        pair = name == "LSTM"
        yield layer(name, 8, 6, bias=False)(steps)
        yield layer(name, 8, 6, 2, batch_first=True, bidirectional=True)(STEPS)
        yield layer(name, 8, 6, 2)(steps, (states, states) if pair else states)
        both_ways = layer(name, 8, 6, bidirectional=True)
        yield both_ways(steps, Random("b", "index", 3)).through(on_packed)
        yield layer(f"{name}Cell", 8, 6)(ROWS, (state, state) if pair else state)
    yield nn.RNN(8, 6, nonlinearity="relu")(steps)
    yield nn.LSTM(8, 6, proj_size=3)(steps)
    yield nn.LSTM(8, 6)(Random("t 8"))
    yield nn.LSTMCell(8, 6)(ROWS)


def causally(attention: Module, x: torch.Tensor) -> torch.Tensor:
    mask = torch.full((x.shape[1], x.shape[1]), -torch.inf).triu(1)
    return attention(x, mask, is_causal=True)


def transformers() -> Iterator[Case]:
    hidden_keys, hidden_pairs = Random("b s", "mask"), Random("t s", "mask")
    attention = nn.MultiheadAttention(8, 2, batch_first=True)
    yield attention(STEPS, MEMORY, MEMORY, key_padding_mask=hidden_keys, attn_mask=hidden_pairs)
    yield attention(STEPS, MEMORY, MEMORY, attn_mask=Random("t s"), need_weights=False)
    attention = nn.MultiheadAttention(8, 2, add_bias_kv=True, add_zero_attn=True, kdim=3, vdim=5)
    yield attention(Random("t b 8"), Random("s b 3"), Random("s b 5"))
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    decoder = nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)
    yield encoder(MEMORY, src_key_padding_mask=hidden_keys)
    encoder_of_gpt = nn.TransformerEncoderLayer(
        8, 2, 16, activation="gelu", batch_first=True, norm_first=True
    )
    yield encoder_of_gpt(STEPS).through(causally)
    yield decoder(STEPS, MEMORY, memory_mask=hidden_pairs)
    yield nn.TransformerEncoder(encoder, 2, nn.LayerNorm(8))(STEPS)
    yield nn.TransformerDecoder(decoder, 2)(STEPS, MEMORY)
    yield nn.Transformer(8, 2, 1, 1, 16)(Random("s b 8"), Random("t b 8"))


def in_bags_of_three(bag: Module, indices: torch.Tensor) -> torch.Tensor:
    return bag(indices, torch.arange(0, indices.shape[0], 3))


def log_prob(softmax: Module, x: torch.Tensor) -> torch.Tensor:
    return softmax.log_prob(x)


def linear_layers() -> Iterator[Case]:
    tokens = Random("b t", "index", 10)
    yield nn.Linear(8, 5)(ROWS)
    yield nn.Linear(8, 5, bias=False)(STEPS)
    yield nn.LazyLinear(5)(STEPS)
    yield nn.Bilinear(8, 3, 5)(STEPS, Random("b t 3"))
    yield nn.Embedding(10, 8, padding_idx=0)(tokens)
    yield nn.Embedding(10, 8, max_norm=1.0)(tokens)
    for mode in ("sum", "mean", "max"):
        yield nn.EmbeddingBag(10, 8, mode=mode)(tokens)
        yield nn.EmbeddingBag(10, 8, mode=mode)(Random("w", "index", 10)).through(in_bags_of_three)
    yield nn.EmbeddingBag(10, 8, mode="sum")(tokens, per_sample_weights=Random("b t"))
    yield nn.EmbeddingBag(10, 8, mode="sum", padding_idx=2)(tokens)
    softmax = nn.AdaptiveLogSoftmaxWithLoss(8, 10, [3, 6], div_value=2.0)
    yield softmax(Random("w 8"), Random("w", "index", 10))
    yield softmax(ROWS).through(log_prob)
    yield nn.CosineSimilarity()(STEPS, STEPS)
    yield nn.PairwiseDistance()(ROWS, ROWS)
    yield nn.PairwiseDistance(3, keepdim=True)(ROWS, ROWS)
    yield nn.Sequential(nn.Linear(8, 5), nn.ReLU(), nn.Linear(5, 3))(ROWS)
    yield nn.DataParallel(nn.Linear(8, 5))(ROWS)


def reshapes() -> Iterator[Case]:
    yield nn.Flatten()(IMAGE)
    yield nn.Flatten(0, 2)(IMAGE)
    yield nn.Unflatten(1, (2, 2))(IMAGE)
    yield nn.ChannelShuffle(2)(IMAGE)
    yield nn.PixelShuffle(2)(IMAGE)
    yield nn.PixelUnshuffle(2)(Random("b 3 4 6"))
    yield nn.UpsamplingNearest2d(scale_factor=2)(IMAGE)
    yield nn.UpsamplingBilinear2d(size=(7, 20))(IMAGE)
    for mode, x in (
        ("linear", SIGNAL),
        ("bilinear", IMAGE),
        ("bicubic", IMAGE),
        ("trilinear", VOLUME),
    ):
        yield nn.Upsample(scale_factor=1.5, mode=mode)(x)
        yield nn.Upsample(size=5, mode=mode, align_corners=True)(x)
    for mode in ("nearest", "nearest-exact", "area"):
        yield nn.Upsample(size=(3, 4), mode=mode)(IMAGE)
    yield nn.Upsample(scale_factor=1.7, recompute_scale_factor=True)(VOLUME)


def at_full_length(loss: Module, log_probs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    ones = torch.ones_like(targets[:, 0])
    return loss(log_probs, targets + 1, ones * log_probs.shape[0], ones * targets.shape[1])


def losses() -> Iterator[Case]:
    scores, weights = Random("b"), Random("8", "probability")
    probabilities, log_probabilities = (
        Random("b 8", "probability"),
        Random("b 8", "log_probability"),
    )
    classes, pixel_classes = Random("b", "index", 8), Random("b h w", "index", 4)
    for name in ("L1Loss", "MSELoss", "HuberLoss", "SmoothL1Loss"):
        yield layer(name)(ROWS, ROWS)
    yield nn.L1Loss(reduction="none")(ROWS, ROWS)
    yield nn.MSELoss(reduction="sum")(ROWS, ROWS)
    yield nn.BCELoss(weights)(probabilities, probabilities)
    yield nn.BCEWithLogitsLoss(pos_weight=weights)(ROWS, probabilities)
    yield nn.CrossEntropyLoss()(ROWS, classes)
    yield nn.CrossEntropyLoss(weights, ignore_index=2, reduction="sum")(ROWS, classes)
    yield nn.CrossEntropyLoss(reduction="none")(IMAGE, pixel_classes)
    yield nn.CrossEntropyLoss(label_smoothing=0.1)(ROWS, classes)
    yield nn.CrossEntropyLoss()(ROWS, probabilities)
    yield nn.LinearCrossEntropyLoss(8, 8)(ROWS, classes)
    yield nn.NLLLoss(weights, ignore_index=2)(log_probabilities, classes)
    yield nn.NLLLoss2d()(IMAGE, pixel_classes)
    yield nn.CTCLoss()(Random("w b 8", "log_probability"), Random("b 3", "index", 7)).through(
        at_full_length
    )
    yield nn.KLDivLoss(reduction="batchmean")(log_probabilities, probabilities)
    yield nn.KLDivLoss(reduction="sum", log_target=True)(log_probabilities, log_probabilities)
    yield nn.PoissonNLLLoss()(ROWS, probabilities)
    yield nn.PoissonNLLLoss(log_input=False, full=True)(probabilities, probabilities)
    yield nn.GaussianNLLLoss()(ROWS, ROWS, probabilities)
    yield nn.CosineEmbeddingLoss(-0.5)(ROWS, ROWS, Random("b", "sign"))
    yield nn.HingeEmbeddingLoss()(ROWS, Random("b 8", "sign"))
    yield nn.SoftMarginLoss()(ROWS, Random("b 8", "sign"))
    yield nn.MarginRankingLoss(5)(scores, scores, Random("b", "sign"))
    yield nn.MultiMarginLoss()(ROWS, classes)
    yield nn.MultiLabelMarginLoss()(ROWS, Random("b 8", "index", 8))
    yield nn.MultiLabelSoftMarginLoss()(ROWS, probabilities)
    yield nn.TripletMarginLoss(5, swap=True)(ROWS, ROWS, ROWS)
    yield nn.TripletMarginWithDistanceLoss(margin=5)(ROWS, ROWS, ROWS)


CASES = [
    *activations(),
    *dropouts(),
    *convolutions(),
    *pools(),
    *paddings(),
    *norms(),
    *recurrent_layers(),
    *transformers(),
    *linear_layers(),
    *reshapes(),
    *losses(),
]
