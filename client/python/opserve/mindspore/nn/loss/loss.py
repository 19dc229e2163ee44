"""Loss layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opserve.mindspore._core import Tensor, alias, as_tensor, mstype, op
from opserve.mindspore._images import check_rank, check_type, expanded, reshaped
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import loss_func


class LossBase(Cell):
    """A subclass's `construct` gives its elements' losses to `get_loss`."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        loss_func._check_reduction(reduction)
        self.reduction = reduction
        self.average, self.reduce = reduction != "sum", reduction != "none"
        # Subclasses that were written for MindSpore use these.
        self.reduce_mean, self.reduce_sum = alias("ReduceMean")(), alias("ReduceSum")()
        self.mul = alias("Mul")()

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Tensor | float = 1.0) -> Any:
        losses = x if x.dtype.is_floating else x.astype(mstype.float32)
        if not isinstance(weights, int | float) or weights != 1:
            losses = losses * as_tensor(weights, losses.dtype)
        how = "none" if not self.reduce else "mean" if self.average else "sum"
        return loss_func._reduced(losses, how).astype(x.dtype, copy=False)


class _OfFunction(LossBase):
    """A loss that keeps the arguments of its function."""

    def __init__(self, function: Callable[..., Any], reduction: str, **arguments: Any) -> None:
        super().__init__(reduction)
        self._function, self._names = function, ("reduction", *arguments)
        for name, value in arguments.items():
            setattr(self, name, value)

    def _loss(self, *inputs: Tensor, **given: Any) -> Any:
        return self._function(
            *inputs, **{name: getattr(self, name) for name in self._names} | given
        )

    def construct(self, logits: Tensor, labels: Tensor, *more: Tensor) -> Any:
        return self._loss(logits, labels, *more)


class L1Loss(_OfFunction):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(loss_func.l1_loss, reduction)


class MAELoss(_OfFunction):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(loss_func.l1_loss, reduction)


class MSELoss(_OfFunction):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(loss_func.mse_loss, reduction)


class SmoothL1Loss(_OfFunction):
    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(loss_func.smooth_l1_loss, reduction, beta=beta)


class HuberLoss(_OfFunction):
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(loss_func.huber_loss, reduction, delta=delta)


class SoftMarginLoss(_OfFunction):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(loss_func.soft_margin_loss, reduction)


class BCELoss(_OfFunction):
    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(loss_func.binary_cross_entropy, reduction, weight=weight)


class BCEWithLogitsLoss(_OfFunction):
    def __init__(
        self,
        reduction: str = "mean",
        weight: Tensor | None = None,
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(
            loss_func.binary_cross_entropy_with_logits,
            reduction,
            weight=weight,
            pos_weight=pos_weight,
        )


class NLLLoss(_OfFunction):
    def __init__(
        self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(loss_func.nll_loss, reduction, weight=weight, ignore_index=ignore_index)


class CrossEntropyLoss(_OfFunction):
    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            loss_func.cross_entropy,
            reduction,
            weight=weight,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
        )


class MultilabelMarginLoss(_OfFunction):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(loss_func.multilabel_margin_loss, reduction)


class MultiLabelSoftMarginLoss(_OfFunction):
    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(loss_func.multilabel_soft_margin_loss, reduction, weight=weight)


class MarginRankingLoss(_OfFunction):
    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(loss_func.margin_ranking_loss, reduction, margin=margin)


class HingeEmbeddingLoss(_OfFunction):
    def __init__(self, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(loss_func.hinge_embedding_loss, reduction, margin=margin)


class CosineEmbeddingLoss(_OfFunction):
    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(loss_func.cosine_embedding_loss, reduction, margin=margin)


class GaussianNLLLoss(_OfFunction):
    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(loss_func.gaussian_nll_loss, reduction, full=full, eps=eps)


class MultiMarginLoss(_OfFunction):
    def __init__(
        self, p: int = 1, margin: float = 1.0, reduction: str = "mean", weight: Tensor | None = None
    ) -> None:
        super().__init__(loss_func.multi_margin_loss, reduction, p=p, margin=margin, weight=weight)

    def construct(self, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Any:  # type: ignore[override]
        """The layer's own weight comes first."""
        return self._loss(x, target, weight=weight if self.weight is None else self.weight)


class TripletMarginLoss(_OfFunction):
    def __init__(
        self,
        p: int = 2,
        swap: bool = False,
        eps: float = 1e-6,
        reduction: str = "mean",
        margin: float = 1.0,
    ) -> None:
        super().__init__(
            loss_func.triplet_margin_loss, reduction, p=p, swap=swap, eps=eps, margin=margin
        )

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor, margin: Any = 1.0) -> Any:  # type: ignore[override]
        """The layer's own margin comes first, unless it is 1."""
        return self._loss(x, positive, negative, margin=margin if self.margin == 1 else self.margin)


class RMSELoss(LossBase):
    def __init__(self) -> None:
        super().__init__()

    def construct(self, logits: Tensor, label: Tensor) -> Any:
        return op("Sqrt", loss_func.mse_loss(logits, label))


class KLDivLoss(LossBase):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__("sum" if reduction == "batchmean" else reduction)
        self.reduction = reduction

    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        return loss_func.kl_div(logits, labels, self.reduction)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """With `sparse` the labels are classes, and otherwise probabilities."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        check_type("sparse", sparse, bool)
        self.sparse = sparse

    def construct(self, logits: Tensor, labels: Tensor) -> Any:
        check_rank("SoftmaxCrossEntropyWithLogits", logits)
        check_rank("SoftmaxCrossEntropyWithLogits", labels)
        name = (
            "SparseSoftmaxCrossEntropyWithLogitsV2"
            if self.sparse
            else "SoftmaxCrossEntropyWithLogits"
        )
        return self.get_loss(op(name, logits, labels, output_count=1))


class DiceLoss(LossBase):
    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        check_type("smooth", smooth, float)
        self.smooth = smooth

    def construct(self, logits: Tensor, label: Tensor) -> Any:
        x, y = loss_func._floats("DiceLoss", logits, label)
        loss_func._check_alike("DiceLoss", x, y)
        return 1 - 2 * op("ReduceSum", x * y) / (op("ReduceSum", x * x + y * y) + self.smooth)


class PoissonNLLLoss(LossBase):
    def __init__(
        self, log_input: bool = True, full: bool = False, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def construct(self, input: Tensor, target: Tensor) -> Any:
        check_rank("PoissonNLLLoss", input)
        counts = as_tensor(target, input.dtype)
        rate, logarithm = (
            (op("Exp", input), input) if self.log_input else (input, op("Log", input + self.eps))
        )
        losses = rate - counts * logarithm
        if self.full:  # Stirling's approximation of log(counts!).
            safe = op("Maximum", counts, 1)
            factorial = (safe + 0.5) * op("Log", safe) - safe + 0.5 * math.log(math.tau)
            losses = losses + (counts > 1).astype(input.dtype) * factorial
        return self.get_loss(losses)


class CTCLoss(_OfFunction):
    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(loss_func.ctc_loss, reduction, blank=blank, zero_infinity=zero_infinity)

    def construct(  # type: ignore[override]
        self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any
    ) -> Any:
        """One sequence may come without a batch axis."""
        check_rank("CTCLoss", log_probs, 2, 3)
        if log_probs.ndim == 3:
            return self._loss(log_probs, targets, input_lengths, target_lengths)[0]
        lengths = (reshaped(as_tensor(one), (1,)) for one in (input_lengths, target_lengths))
        loss, _ = self._loss(expanded(log_probs, 1), reshaped(targets, (1, targets.size)), *lengths)
        return reshaped(loss, ())
