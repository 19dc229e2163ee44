"""MindSpore's initializers. The server draws the values, so they are not MindSpore's own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opserve._values import Array, Init
from opserve.mindspore.common import dtype as mstype
from opserve.mindspore.common.seed import KeyStream
from opserve.mindspore.common.tensor import Tensor, plain

Shape = tuple[int, ...]
Recipe = tuple[str, dict[str, float]]

_SEEDS = KeyStream()


class Initializer:
    """A subclass of the user's fills an array in `_initialize`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _initialize(self, arr: NDArray[Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize")

    def _source(self, shape: Shape, dtype: str) -> Array | Init:
        array = np.zeros(shape, mstype.dtype_to_nptype(mstype.as_dtype(dtype)))
        self._initialize(array)
        return Array.of(array, dtype)

    def __call__(self, arr: NDArray[Any]) -> None:
        self._initialize(arr)


class _OnServer(Initializer):
    def _recipe(self, shape: Shape) -> Recipe:
        """One of the server's kinds, and its fields."""
        raise NotImplementedError

    def _source(self, shape: Shape, dtype: str) -> Init:
        kind, fields = self._recipe(shape)
        return Init(kind, shape, dtype, seed=_SEEDS.next_seed(), **fields)

    def _initialize(self, arr: NDArray[Any]) -> None:
        arr[...] = Tensor._of(self._source(arr.shape, arr.dtype.name)).asnumpy()


class Constant(_OnServer):
    def __init__(self, value: Any) -> None:
        self.value = value

    def _recipe(self, shape: Shape) -> Recipe:
        return "constant", {"value": float(self.value)}


class Zero(Constant):
    def __init__(self) -> None:
        super().__init__(0)


class One(Constant):
    def __init__(self) -> None:
        super().__init__(1)


class Uniform(_OnServer):
    def __init__(self, scale: float = 0.07) -> None:
        self.scale = scale

    def _recipe(self, shape: Shape) -> Recipe:
        return "uniform", {"scale": self.scale}


class Normal(_OnServer):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = sigma, mean

    def _recipe(self, shape: Shape) -> Recipe:
        return "normal", {"sigma": self.sigma, "mean": self.mean}


class TruncatedNormal(_OnServer):
    def __init__(
        self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0
    ) -> None:
        self.sigma, self.mean, self.a, self.b = sigma, mean, a, b

    def _recipe(self, shape: Shape) -> Recipe:
        return "truncated_normal", {
            "sigma": self.sigma,
            "mean": self.mean,
            "a": self.a,
            "b": self.b,
        }


class VarianceScaling(_OnServer):
    """A variance of `scale` over the number of inputs or outputs, or over their mean."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        if scale <= 0:
            raise ValueError(f"scale must be positive, got {scale}")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"mode must be fan_in, fan_out or fan_avg, got {mode!r}")
        if distribution not in ("uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"there is no distribution {distribution!r}")
        self.scale, self.mode, self.distribution = scale, mode, distribution

    def _recipe(self, shape: Shape) -> Recipe:
        fans = _calculate_fan_in_and_fan_out(shape)
        fan = {"fan_in": fans[0], "fan_out": fans[1], "fan_avg": sum(fans) / 2}[self.mode]
        sigma = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return "uniform", {"scale": math.sqrt(3) * sigma}
        if self.distribution == "untruncated_normal":
            return "normal", {"sigma": sigma}
        sigma /= 0.8796256610342398  # The deviation of a standard normal within ±2.
        return "truncated_normal", {"sigma": sigma, "a": -2 * sigma, "b": 2 * sigma}


class XavierUniform(VarianceScaling):
    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain**2, "fan_avg", "uniform")


class XavierNormal(VarianceScaling):
    def __init__(self, gain: float = 1) -> None:
        super().__init__(gain**2, "fan_avg", "untruncated_normal")


class HeUniform(VarianceScaling):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        super().__init__(_calculate_gain(nonlinearity, negative_slope) ** 2, mode, "uniform")


class HeNormal(VarianceScaling):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        gain = _calculate_gain(nonlinearity, negative_slope)
        super().__init__(gain**2, mode, "untruncated_normal")


class Identity(Initializer):
    def _initialize(self, arr: NDArray[Any]) -> None:
        if arr.ndim != 2:
            raise ValueError(f"Identity needs a matrix, got shape {arr.shape}")
        arr[...] = np.eye(*arr.shape)


def _calculate_fan_in_and_fan_out(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) < 2:
        raise ValueError(f"this initializer needs at least two axes, got shape {tuple(shape)}")
    taps = math.prod(shape[2:])
    return shape[1] * taps, shape[0] * taps


def _calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    if nonlinearity in ("linear", "sigmoid") or nonlinearity.startswith("conv"):
        return 1
    if nonlinearity not in gains:
        raise ValueError(f"there is no gain for the nonlinearity {nonlinearity!r}")
    return gains[nonlinearity]


_BY_NAME: dict[str, type[Initializer]] = {
    "zeros": Zero,
    "ones": One,
    **{
        kind.__name__.lower(): kind
        for kind in (Zero, One, Uniform, Normal, TruncatedNormal, VarianceScaling, Identity)
        + (XavierUniform, XavierNormal, HeUniform, HeNormal)
    },
}


def initializer(init: Any, shape: Any = None, dtype: Any = mstype.float32) -> Tensor:
    """`init` is an Initializer or its name, a number, or a Tensor, which is returned as it is."""
    sizes = plain([shape] if isinstance(shape, int) else shape)
    if isinstance(init, Tensor):
        if sizes is not None and init.shape != sizes:
            raise ValueError(f"the initial Tensor must have shape {sizes}, got {init.shape}")
        return init
    if isinstance(init, str):
        name = init.lower().replace("_", "")
        if name not in _BY_NAME:
            raise ValueError(f"opserve lacks the initializer {init!r}")
        init = _BY_NAME[name]()
    elif isinstance(init, int | float | np.number):
        init = Constant(init)
    return Tensor(dtype=dtype, shape=sizes or (), init=init)
