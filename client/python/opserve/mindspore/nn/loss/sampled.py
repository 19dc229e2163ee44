"""A loss over a sample of many classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Tensor, alias, op
from opserve.mindspore._images import check_type
from opserve.mindspore._shapes import check_int
from opserve.mindspore.nn.loss.loss import LossBase


class SampledSoftmaxLoss(LossBase):
    def __init__(
        self,
        num_sampled: int,
        num_classes: int,
        num_true: int = 1,
        sampled_values: Sequence[Tensor] | None = None,
        remove_accidental_hits: bool = True,
        seed: int = 0,
        reduction: str = "none",
    ) -> None:
        super().__init__(reduction)
        if max(num_sampled, check_int(num_true, "num_true", 1)) > num_classes:
            raise ValueError(f"num_sampled and num_true must be at most num_classes, {num_classes}")
        if sampled_values is not None:
            check_type("sampled_values", sampled_values, list, tuple)
            if len(sampled_values) != 3:
                raise ValueError(f"sampled_values must be 3 tensors, got {len(sampled_values)}")
        self.num_true, self.sampled_values = num_true, sampled_values
        self.sampler = alias("UniformCandidateSampler")(
            num_true, num_sampled, True, num_classes, seed, remove_accidental_hits
        )

    def construct(self, weights: Tensor, biases: Tensor, labels: Tensor, logits: Tensor) -> Any:
        labels = labels.reshape(-1, self.num_true)
        sampled, of_true, of_sampled = self.sampled_values or self.sampler(labels)
        true = (weights[labels] * logits[:, None]).sum(2) + biases[labels] - of_true.log()
        others = logits @ weights[sampled].T + biases[sampled] - of_sampled.log()
        logarithms = op("LogSoftmax", op("Concat", [true, others], axis=1))
        return self.get_loss(-logarithms[:, : self.num_true].mean(1))
