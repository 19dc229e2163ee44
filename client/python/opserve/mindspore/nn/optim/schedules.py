"""Learning rates as functions of the step."""

from __future__ import annotations

import math
from typing import Any

from opserve.mindspore._core import Tensor, mstype, op
from opserve.mindspore.nn.cell import Cell


class LearningRateSchedule(Cell):
    """A subclass's `construct` takes the step."""


class ExponentialDecayLR(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps, self.is_stair = decay_steps, is_stair

    def construct(self, global_step: Tensor) -> Any:
        periods = global_step.astype(mstype.float32) / self.decay_steps
        return self.learning_rate * self._factor(op("Floor", periods) if self.is_stair else periods)

    def _factor(self, periods: Tensor) -> Any:
        return self.decay_rate**periods


class NaturalExpDecayLR(ExponentialDecayLR):
    def _factor(self, periods: Tensor) -> Any:
        return op("Exp", periods * -self.decay_rate)


class InverseDecayLR(ExponentialDecayLR):
    def _factor(self, periods: Tensor) -> Any:
        return 1 / (1 + periods * self.decay_rate)


def _progress(global_step: Tensor, steps: int) -> Any:
    """From 0 to 1, where it stays."""
    return op("Minimum", global_step.astype(mstype.float32), steps) / steps


class CosineDecayLR(LearningRateSchedule):
    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        self.min_lr, self.max_lr, self.decay_steps = min_lr, max_lr, decay_steps

    def construct(self, global_step: Tensor) -> Any:
        wave = op("Cos", math.pi * _progress(global_step, self.decay_steps))
        return self.min_lr + (self.max_lr - self.min_lr) / 2 * (1 + wave)


class WarmUpLR(LearningRateSchedule):
    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps

    def construct(self, global_step: Tensor) -> Any:
        return self.learning_rate * _progress(global_step, self.warmup_steps)
