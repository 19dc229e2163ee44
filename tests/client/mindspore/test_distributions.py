"""Random draws, against the formulas of their distributions. Each bound is about five errors."""

import math

import numpy as np
import pytest

import opserve.mindspore as ms
from opserve.mindspore import Tensor, ops

COUNT = 20_000


def assert_moments(draws, mean, variance):
    draws = draws.asnumpy().astype(np.float64)
    assert abs(draws.mean() - mean) < 5 * math.sqrt(variance / COUNT)
    assert abs(draws.var() - variance) < 5 * ((draws - mean) ** 2).std() / math.sqrt(COUNT)


@pytest.mark.parametrize("rate", [0.05, 3.0, 12.5, 400.0, 9e4, 1e9])
def test_poisson_draws(rate):
    assert_moments(ops.random_poisson((COUNT,), Tensor([rate]), seed=1), rate, rate)


def test_poisson_draws_have_each_count_as_often_as_they_should():
    draws = ops.random_poisson((COUNT,), Tensor([2.0]), seed=2, dtype=ms.int64).asnumpy()
    chances = [math.exp(-2) * 2**k / math.factorial(k) for k in range(6)]
    np.testing.assert_allclose(np.bincount(draws.ravel())[:6] / COUNT, chances, atol=0.016)


@pytest.mark.parametrize("alpha", [0.1, 1.0, 2.5, 300.0])
def test_gamma_draws(alpha):
    assert_moments(ops.random_gamma((COUNT,), Tensor([alpha]), seed=3), alpha, alpha)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (6, 9), (-9, -6), (0.5, 0.6)])
def test_truncated_normal_draws(low, high):
    parameters = (Tensor([value], ms.float64) for value in (1, 2, 1 + 2 * low, 1 + 2 * high))
    draws = (ops.ParameterizedTruncatedNormal(seed=4)((1, COUNT), *parameters) - 1) / 2
    assert low <= draws.asnumpy().min() < draws.asnumpy().max() <= high
    edges = np.linspace(low, high, 100_001)
    points = (edges[1:] + edges[:-1]) / 2
    density = np.exp(-(points**2) / 2)
    mean = np.average(points, weights=density)
    assert_moments(draws, mean, np.average((points - mean) ** 2, weights=density))


def test_any_integers_use_every_bit():
    ms.set_seed(5)
    draws = ops.NonDeterministicInts(ms.uint64)((COUNT,)).asnumpy()
    np.testing.assert_allclose(
        np.unpackbits(draws.view(np.uint8)).reshape(-1, 64).mean(0), 0.5, atol=0.02
    )


def test_candidates_are_distinct_and_avoid_the_true_classes():
    drawn, of_true, of_drawn = ops.uniform_candidate_sampler(
        Tensor([[1], [3]]), 1, 3, True, 5, 6, True
    )
    assert sorted(drawn.tolist()) == [0, 2, 4]
    np.testing.assert_allclose(of_true.asnumpy(), [[0.6], [0.6]], rtol=1e-6)
    np.testing.assert_allclose(of_drawn.asnumpy(), [0.6] * 3, rtol=1e-6)


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("pseudo_random", [False, True])
@pytest.mark.parametrize(
    ("name", "reduce"), [("FractionalMaxPool", np.max), ("FractionalAvgPool", np.mean)]
)
def test_a_fractional_pool_reduces_the_windows_that_it_reports(
    name, reduce, pseudo_random, overlapping
):
    x = np.random.default_rng(0).normal(size=(2, 11, 7, 3))
    pool = getattr(ops, name)([1.0, 1.5, 2.2, 1.0], pseudo_random, overlapping, seed=7)
    y, rows, columns = (one.asnumpy() for one in pool(Tensor(x)))
    assert y.shape == (2, 7, 3, 3)
    assert (rows[0], rows[-1], set(np.diff(rows))) == (0, 11, {1, 2})
    assert (columns[0], columns[-1], set(np.diff(columns))) == (0, 7, {2, 3})
    for i, j in np.ndindex(7, 3):
        window = x[
            :, rows[i] : rows[i + 1] + overlapping, columns[j] : columns[j + 1] + overlapping
        ]
        np.testing.assert_allclose(y[:, i, j], reduce(window, (1, 2)))


def test_a_fractional_pool_has_mindspores_sizes_and_follows_its_seeds():
    x = Tensor(np.ones((1, 33, 36, 1), np.float32))
    pools = [
        ops.FractionalAvgPool([1.0, 1.1, 1.44, 1.0], deterministic=True, seed=s) for s in (1, 2)
    ]
    assert pools[0](x)[0].shape == (1, 30, 24, 1)
    assert pools[0](x)[2].tolist() == pools[0](x)[2].tolist() != pools[1](x)[2].tolist()


def test_candidates_among_many_classes_are_distinct_and_avoid_the_true_ones():
    true = np.arange(0, 300_000, 150)[:, None]
    drawn = ops.uniform_candidate_sampler(Tensor(true), 1, 2000, True, 300_000, 1, True)[
        0
    ].asnumpy()
    assert len(set(drawn) - set(true.flat)) == 2000
    assert abs(drawn.mean() - 150_000) < 10_000
    assert ops.uniform_candidate_sampler(Tensor([[1]]), 1, 5, True, 2_000_000_000)[0].shape == (5,)
