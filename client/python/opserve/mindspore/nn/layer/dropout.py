"""Dropout layers, which act only in training."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, mstype
from opserve.mindspore._images import check_type
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import random_func


class Dropout(Cell):
    """`p` is the chance of dropping. Without it, `keep_prob` counts. `dtype` is obsolete."""

    def __init__(
        self, keep_prob: float = 0.5, p: float | None = None, dtype: Any = mstype.float32
    ) -> None:
        super().__init__()
        name, chance = ("keep_prob", keep_prob) if p is None else ("p", p)
        check_type(name, chance, int, float)
        self.keep_prob, self.p = keep_prob, p
        self._dropped = 1 - keep_prob if p is None else p
        if not 0 <= self._dropped < 1:
            raise ValueError(
                f"{name} must be in {'(0, 1]' if p is None else '[0, 1)'}, got {chance}"
            )

    def construct(self, x: Tensor) -> Any:
        return random_func.dropout(x, self._dropped, self.training)


class _ChannelDropout(Cell):
    _rank: int

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        check_type("p", p, int, float)
        if not 0 <= p <= 1:
            raise ValueError(f"p must be in [0, 1], got {p}")
        self.p = p

    def construct(self, x: Tensor) -> Any:
        return getattr(random_func, f"dropout{self._rank}d")(x, self.p, self.training)


class Dropout1d(_ChannelDropout):
    _rank = 1


class Dropout2d(_ChannelDropout):
    _rank = 2


class Dropout3d(_ChannelDropout):
    _rank = 3
