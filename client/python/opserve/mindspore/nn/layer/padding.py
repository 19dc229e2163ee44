"""Layers that pad."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor
from opserve.mindspore._shapes import check_ints, run
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import block_func


class Pad(Cell):
    def __init__(self, paddings: Any, mode: str = "CONSTANT") -> None:
        super().__init__()
        if mode not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
            raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, got {mode!r}")
        if not isinstance(paddings, tuple) or not all(hasattr(x, "__len__") for x in paddings):
            raise TypeError(f"paddings must be a tuple of pairs, got {paddings!r}")
        if len(paddings) > 4 or any(len(pair) != 2 for pair in paddings):
            raise ValueError(f"paddings must be at most four pairs, got {paddings}")
        self.paddings, self.mode = paddings, mode

    def construct(self, x: Tensor) -> Tensor:
        if self.mode == "CONSTANT":
            return run("Pad", x, paddings=self.paddings)
        return block_func.mirror_pad(x, self.paddings, self.mode)


class _LastAxesPad(Cell):
    """`padding` is one amount for all sides of `rank` axes, or pairs from the last axis back."""

    rank: int
    mode: str
    value: float | None = None

    def __init__(self, padding: Any) -> None:
        super().__init__()
        amounts = check_ints(padding, "padding")
        self.padding = amounts * (2 * self.rank) if isinstance(padding, int) else amounts
        if len(self.padding) % 2 or len(self.padding) > 2 * self.rank:
            raise ValueError(f"padding must be an int or up to {self.rank} pairs, got {padding}")

    def construct(self, x: Tensor) -> Tensor:
        return block_func.pad(x, self.padding, self.mode, self.value)


class _ConstantPad(_LastAxesPad):
    mode = "constant"

    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        if not isinstance(value, int | float):
            raise TypeError(f"value must be a number, got {value!r}")
        self.value = value


class ConstantPad1d(_ConstantPad):
    rank = 1


class ConstantPad2d(_ConstantPad):
    rank = 2


class ConstantPad3d(_ConstantPad):
    rank = 3


class ZeroPad2d(_LastAxesPad):
    rank, mode = 2, "constant"


class ReflectionPad1d(_LastAxesPad):
    rank, mode = 1, "reflect"


class ReflectionPad2d(_LastAxesPad):
    rank, mode = 2, "reflect"


class ReflectionPad3d(_LastAxesPad):
    rank, mode = 3, "reflect"


class ReplicationPad1d(_LastAxesPad):
    rank, mode = 1, "replicate"


class ReplicationPad2d(_LastAxesPad):
    rank, mode = 2, "replicate"


class ReplicationPad3d(_LastAxesPad):
    rank, mode = 3, "replicate"
