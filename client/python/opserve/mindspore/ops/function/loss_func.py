"""Losses. Those that MindSpore composes of primitives are composed here too."""

from __future__ import annotations

import math
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, mstype, op
from opserve.mindspore._images import check_rank, check_type, expanded, reshaped


def _check_reduction(reduction: str) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")


def _reduced(losses: Tensor, reduction: str) -> Any:
    _check_reduction(reduction)
    if reduction == "none":
        return losses
    return op("ReduceMean" if reduction == "mean" else "ReduceSum", losses)


def _floats(name: str, *inputs: Tensor) -> list[Tensor]:
    for x in inputs:
        check_rank(name, x)
    return [x if x.dtype.is_floating else x.astype(mstype.float32) for x in inputs]


def _check_alike(name: str, first: Tensor, second: Tensor) -> None:
    if first.shape != second.shape:
        raise ValueError(f"{name} takes inputs of one shape, got {first.shape} and {second.shape}")


def binary_cross_entropy(
    logits: Tensor, labels: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Any:
    return op("BinaryCrossEntropy", logits, labels, weight, reduction=reduction)


def binary_cross_entropy_with_logits(
    logits: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Any:
    factor = 1.0 if weight is None and pos_weight is not None else weight
    return op("BCEWithLogitsLoss", logits, label, factor, pos_weight, reduction=reduction)


kl_div = function_of("KLDivLoss", "logits", "labels", reduction="mean")
smooth_l1_loss = function_of("SmoothL1Loss", "input", "target", beta=1.0, reduction="none")
soft_margin_loss = function_of("SoftMarginLoss", "input", "target", reduction="mean")


def nll_loss(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    return op(
        "NLLLoss",
        inputs,
        target,
        weight,
        ignore_index=ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
        output_count=1,
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    """The targets are classes, or else probabilities in the shape of `input`."""
    check_rank("cross_entropy", input)
    check_rank("cross_entropy", target)
    axis = 0 if input.ndim == 1 else 1
    logarithms = op("LogSoftmax", input, axis=axis)
    if not target.dtype.is_floating:
        return nll_loss(logarithms, target, weight, ignore_index, reduction, label_smoothing)
    _check_alike("cross_entropy with probabilities", input, target)
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    if weight is not None:
        target = target * expanded(weight, 1, input.ndim - axis - 1)
    return _reduced(-op("ReduceSum", logarithms * target, axis=axis), reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Any:
    return op("MultiMarginLoss", input, target, weight, p=p, margin=margin, reduction=reduction)


def multilabel_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Any:
    return op("MultilabelMarginLoss", input, target, reduction=reduction, output_count=1)


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Any:
    check_rank("multilabel_soft_margin_loss", input, 2)
    labels = as_tensor(target, input.dtype)
    losses = binary_cross_entropy_with_logits(input, labels, weight, reduction="none")
    return _reduced(op("ReduceMean", losses, axis=1), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Tensor | float = 1.0,
    p: int = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Any:
    inputs = _floats("triplet_margin_loss", anchor, positive, negative)
    gap = as_tensor(margin, inputs[0].dtype)
    return op("TripletMarginLoss", *inputs, gap, p=p, eps=eps, swap=swap, reduction=reduction)


def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Any:
    x, y = _floats("l1_loss", input, target)
    return _reduced(op("Abs", x - y), reduction)


def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Any:
    x, y = _floats("mse_loss", input, target)
    return _reduced(op("Square", x - y), reduction)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Any:
    check_type("delta", delta, int, float)
    x, y = _floats("huber_loss", input, target)
    distance = op("Abs", x - y)
    near = op("Minimum", distance, delta)
    return _reduced(near * (distance - 0.5 * near), reduction)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    check_type("margin", margin, int, float)
    first, second, signs = _floats("margin_ranking_loss", input1, input2, target)
    _check_alike("margin_ranking_loss", first, second)
    _check_alike("margin_ranking_loss", first, signs)
    return _reduced(op("ReLU", margin - signs * (first - second)), reduction)


def _by_sign(signs: Tensor, positive: Tensor, negative: Tensor) -> Any:
    return (signs > 0).astype(positive.dtype) * positive + (signs < 0).astype(
        negative.dtype
    ) * negative


def hinge_embedding_loss(
    inputs: Tensor, targets: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Any:
    check_type("margin", margin, int, float)
    x, signs = _floats("hinge_embedding_loss", inputs, targets)
    _check_alike("hinge_embedding_loss", x, signs)
    return _reduced(_by_sign(signs, x, op("ReLU", margin - x)), reduction)


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    check_type("margin", margin, int, float)
    if not -1 <= margin <= 1:
        raise ValueError(f"margin must be in [-1, 1], got {margin}")
    first, second, signs = _floats("cosine_embedding_loss", input1, input2, target)
    _check_alike("cosine_embedding_loss", first, second)

    def dot(a: Tensor, b: Tensor) -> Any:
        return op("ReduceSum", a * b, axis=1)

    cosine = dot(first, second) / (op("Sqrt", dot(first, first)) * op("Sqrt", dot(second, second)))
    return _reduced(_by_sign(signs, 1 - cosine, op("ReLU", cosine - margin)), reduction)


def gaussian_nll_loss(
    x: Tensor,
    target: Tensor,
    var: Tensor,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Any:
    check_type("full", full, bool)
    check_type("eps", eps, float)
    if eps <= 0:
        raise ValueError(f"eps must be above 0, got {eps}")
    x, target, var = _floats("gaussian_nll_loss", x, target, var)
    if var.shape in (x.shape[:-1], (*x.shape[:-1], 1)):
        var = reshaped(var, (*x.shape[:-1], 1))
    else:
        _check_alike("gaussian_nll_loss", x, var)
    variance = op("Maximum", var, eps)
    losses = 0.5 * (op("Log", variance) + op("Square", x - target) / variance)
    return _reduced(losses + 0.5 * math.log(math.tau) if full else losses, reduction)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Any:
    """Gives the loss and the forward variables. The mean is of the losses for each label."""
    lengths = as_tensor(target_lengths)
    losses, log_alpha = op(
        "CTCLossV2",
        log_probs,
        targets,
        as_tensor(input_lengths),
        lengths,
        blank=blank,
        zero_infinity=zero_infinity,
    )
    if reduction == "mean":
        losses = losses / op("Maximum", lengths.astype(losses.dtype), 1)
    return _reduced(losses, reduction), log_alpha


def ctc_greedy_decoder(inputs: Tensor, sequence_length: Tensor, merge_repeated: bool = True) -> Any:
    return op("CTCGreedyDecoder", inputs, sequence_length, merge_repeated=merge_repeated)
