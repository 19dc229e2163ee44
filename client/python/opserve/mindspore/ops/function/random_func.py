"""Dropout and random draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opserve.mindspore._core import Tensor, as_tensor, method, mstype, op, plain
from opserve.mindspore._images import batched, check_rank, check_type, with_axes

Shape = Sequence[int] | Tensor


def _draw(name: str, *inputs: Any, seed: int | None, **attrs: Any) -> Any:
    if seed is not None:
        check_type("seed", seed, int)
        if seed < 0:
            raise ValueError(f"seed must not be negative, got {seed}")
    return op(name, *inputs, seed=seed, **attrs)


def _keep_prob(p: float, training: bool) -> float:
    check_type("training", training, bool)
    check_type("p", p, int, float)
    if not 0 <= p <= 1:
        raise ValueError(f"p must be in [0, 1], got {p}")
    return 1.0 - p if training else 1.0


def dropout(input: Tensor, p: float = 0.5, training: bool = True, seed: int | None = None) -> Any:
    keep_prob = _keep_prob(p, training)
    if keep_prob == 1:
        return input
    return _draw("Dropout", input, seed=seed, keep_prob=keep_prob, output_count=1)


def _drop_channels(name: str, x: Tensor, p: float, training: bool) -> Any:
    keep_prob = _keep_prob(p, training)
    return x if keep_prob == 1 else op(name, x, keep_prob=keep_prob, output_count=1)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True) -> Any:
    return batched(
        lambda x: with_axes(lambda y: dropout2d(y, p, training), 2, 1, x), "dropout1d", 1, input
    )


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Any:
    return _drop_channels("Dropout2D", input, p, training)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True) -> Any:
    return _drop_channels("Dropout3D", input, p, training)


def standard_normal(shape: Shape, seed: int | None = None) -> Any:
    return _draw("StandardNormal", seed=seed, shape=shape)


def standard_laplace(shape: Shape, seed: int | None = None) -> Any:
    return _draw("StandardLaplace", seed=seed, shape=shape)


def _located(name: str, shape: Shape, centre: Any, scale: Any, seed: int | None) -> Any:
    """Each element has a draw of its own, also where the parameters broadcast the shape."""
    centre, scale = as_tensor(centre), as_tensor(scale)
    whole = np.broadcast_shapes(plain(shape), centre.shape, scale.shape)
    return _draw(name, seed=seed, shape=whole) * scale + centre


def normal(shape: Shape, mean: Any, stddev: Any, seed: int | None = None) -> Any:
    return _located("StandardNormal", shape, mean, stddev, seed)


def laplace(shape: Shape, mean: Any, lambda_param: Any, seed: int | None = None) -> Any:
    return _located("StandardLaplace", shape, mean, lambda_param, seed)


def uniform(
    shape: Shape,
    minval: Tensor,
    maxval: Tensor,
    seed: int | None = None,
    dtype: Any = mstype.float32,
) -> Any:
    for bound in (minval, maxval):
        check_rank("uniform", bound)
        if bound.dtype != dtype or dtype not in (mstype.int32, mstype.float32):
            raise TypeError(
                f"bounds must have dtype, int32 or float32, got {bound.dtype} for {dtype}"
            )
    if dtype == mstype.int32:
        return _draw("UniformInt", minval, maxval, seed=seed, shape=shape)
    return _located("UniformReal", shape, minval, maxval - minval, seed)


def _floats(name: str, size: Sequence[Any], dtype: Any, seed: int | None) -> Any:
    if dtype is not None and not mstype.as_dtype(dtype).is_floating:
        raise ValueError(f"dtype must be a float, got {dtype}")
    shape = size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size
    return _draw(name, seed=seed, shape=shape, dtype=dtype)


def rand(*size: Any, dtype: Any = None, seed: int | None = None) -> Any:
    return _floats("UniformReal", size, dtype, seed)


def randn(*size: Any, dtype: Any = None, seed: int | None = None) -> Any:
    return _floats("StandardNormal", size, dtype, seed)


def rand_like(input: Tensor, seed: int | None = None, *, dtype: Any = None) -> Any:
    check_rank("rand_like", input)
    return rand(input.shape, dtype=dtype or input.dtype, seed=seed)


def randn_like(input: Tensor, seed: int | None = None, *, dtype: Any = None) -> Any:
    check_rank("randn_like", input)
    return randn(input.shape, dtype=dtype or mstype.float32, seed=seed)


def randint(
    low: int, high: int, size: Sequence[int], seed: int | None = None, *, dtype: Any = None
) -> Any:
    check_type("low", low, int)
    check_type("high", high, int)
    dtype = mstype.as_dtype(dtype or mstype.int64)
    if low >= high or not dtype.is_integer:
        raise ValueError(
            f"randint needs low < high and an integer dtype, got {low}, {high} and {dtype}"
        )
    bounds = as_tensor(low, mstype.int64), as_tensor(high, mstype.int64)
    return _draw("UniformInt", *bounds, seed=seed, shape=size).astype(dtype, copy=False)


def randint_like(
    input: Tensor, low: int, high: int, seed: int | None = None, *, dtype: Any = None
) -> Any:
    check_rank("randint_like", input)
    return randint(low, high, input.shape, seed, dtype=dtype or input.dtype)


@method
def bernoulli(input: Tensor, p: Tensor | float = 0.5, seed: int | None = None) -> Any:
    check_rank("bernoulli", input)
    if not isinstance(p, Tensor):
        check_type("p", p, int, float)
        if not 0 <= p <= 1:
            raise ValueError(f"p must be in [0, 1], got {p}")
        p = as_tensor(p, mstype.float32)
    return _draw("Bernoulli", input, p, seed=None if seed == -1 else seed)


@method
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = True, seed: int | None = None
) -> Any:
    return _draw("Multinomial", input, seed=seed, num_samples=num_samples, replacement=replacement)


@method
def random_categorical(
    logits: Tensor, num_sample: int, seed: int = 0, dtype: Any = mstype.int64
) -> Any:
    return op("RandomCategorical", logits, seed=plain(seed), num_samples=num_sample, dtype=dtype)


def randperm(n: int | Tensor, seed: int = 0, offset: int = 0, dtype: Any = mstype.int64) -> Any:
    return op("RandpermV2", seed=(max(plain(seed), 0), plain(offset)), n=n, dtype=dtype)


def shuffle(x: Tensor, seed: int | None = None) -> Any:
    check_rank("shuffle", x)
    return _draw("RandomShuffle", x, seed=seed)


def choice_with_mask(input_x: Tensor, count: int = 256, seed: int | None = None) -> Any:
    return _draw("RandomChoiceWithMask", input_x, seed=seed, count=count)


def random_poisson(
    shape: Shape, rate: Tensor, seed: int | None = None, dtype: Any = mstype.float32
) -> Any:
    return _draw("RandomPoisson", rate, seed=seed, shape=shape, dtype=dtype)


def random_gamma(shape: Shape, alpha: Tensor, seed: int | None = None) -> Any:
    return _draw("RandomGamma", alpha, seed=seed, shape=shape)


def uniform_candidate_sampler(
    true_classes: Tensor,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int = 0,
    remove_accidental_hits: bool = False,
) -> Any:
    return _draw(
        "UniformCandidateSampler",
        true_classes,
        seed=seed,
        num_true=num_true,
        num_sampled=num_sampled,
        unique=unique,
        range_max=range_max,
        remove_accidental_hits=remove_accidental_hits,
    )
