"""Seeded random sizes, attributes and tensors."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from mindspore_check.call import FLOATS, Tensor

SPECIALS = [0.0, -0.0, 1.0, -1.0, 100.0, -100.0, 1e-6, 6e4, np.inf, -np.inf]


class Draw(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def flag(self) -> bool:
        return self.chance(0.5)

    def dtype(self, choices: Sequence[str]) -> str:
        """Favours float32, for which MindSpore has the most kernels."""
        return "float32" if self.chance(0.3) else self.choice(choices)

    def size(self, most: int = 6) -> int:
        """Now and then large enough to fill a vector register and leave a tail."""
        return self.randint(17, 37) if self.chance(0.06) else self.randint(1, most)

    def integers(self, count: int, least: int, most: int) -> list[int]:
        return [self.randint(least, most) for _ in range(count)]

    def shape(self, least_rank: int = 0, most_rank: int = 5) -> list[int]:
        shape = self.integers(self.randint(least_rank, most_rank), 1, 4)
        if shape:
            shape[self.axis(len(shape))] = self.size()
        return shape

    def axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def per_axis(self, count: int, least: int, most: int) -> int | list[int]:
        if self.chance(0.3):
            return self.randint(least, most)
        return self.integers(count, least, most)

    def some(self, **attrs: object) -> dict[str, Any]:
        """Leaves a few attributes out, so that defaults are compared too."""
        return {name: value for name, value in attrs.items() if self.chance(0.85)}

    def numpy(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(64))

    def tensor(self, shape: Sequence[int], dtype: str, scale: float = 1) -> Tensor:
        """Moderate values."""
        if dtype in FLOATS:
            return Tensor.of(self.numpy().normal(0, scale, shape), dtype)
        if dtype == "bool":
            return Tensor.of(self.numpy().integers(0, 2, shape), dtype)
        return Tensor.of(self.numpy().integers(0 if dtype[0] == "u" else -9, 10, shape), dtype)

    def uniform_tensor(self, shape: Sequence[int], dtype: str, low: float, high: float) -> Tensor:
        return Tensor.of(self.numpy().uniform(low, high, shape), dtype)

    def wild_tensor(self, shape: Sequence[int], dtype: str, nan: bool = True) -> Tensor:
        """At times with special floats, or with integers from their whole range."""
        tensor = self.tensor(shape, dtype, scale=3)
        if dtype == "bool" or self.chance(0.7):
            return tensor
        rng = self.numpy()
        if dtype in FLOATS:
            wild = rng.choice(SPECIALS + [np.nan] * nan, shape)
        else:
            wild = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
        return Tensor.of(np.where(rng.random(shape) < 0.4, wild, tensor.array), dtype)
