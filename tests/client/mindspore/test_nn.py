"""Convolutions, pools, norms, losses and random draws."""

import json
import pathlib

import numpy as np
import pytest

import opserve.mindspore as ms
from nn_calls import calls
from opserve.mindspore import nn, ops

RESULTS = json.loads((pathlib.Path(__file__).parent / "nn_results.json").read_text())


def ones(*shape):
    return ms.Tensor(np.ones(shape, np.float32))


def test_every_call_has_a_result():
    assert set(calls(ms)) == set(RESULTS)


@pytest.mark.parametrize("name", RESULTS)
def test_gives_what_mindspore_does(name, mode):
    results = calls(ms)[name]()
    for got, wanted in zip(
        results if isinstance(results, tuple) else [results], RESULTS[name], strict=True
    ):
        assert got.shape == np.shape(wanted)
        np.testing.assert_allclose(got.asnumpy(), wanted, rtol=1e-4, atol=1e-5)


def test_output_padding_in_2d_is_zeros():
    layer = nn.Conv2dTranspose(1, 1, 2, 2, "pad", output_padding=(1, 0), weight_init="ones")
    np.testing.assert_array_equal(layer(ones(1, 1, 1, 1)).asnumpy(), [[[[1, 1], [1, 1], [0, 0]]]])


def test_batch_norm_moves_its_statistics_only_in_training(mode):
    x = np.arange(12, dtype=np.float32).reshape(6, 2) ** 2
    layer = nn.BatchNorm1d(2, momentum=0.75)
    layer(ms.Tensor(x))
    np.testing.assert_array_equal(layer.moving_mean.asnumpy(), 0)
    layer.set_train()(ms.Tensor(x))
    np.testing.assert_allclose(layer.moving_mean.asnumpy(), x.mean(0) / 4, rtol=1e-6)
    np.testing.assert_allclose(
        layer.moving_variance.asnumpy(), 0.75 + x.var(0, ddof=1) / 4, rtol=1e-6
    )


def test_dropout_draws_anew_and_its_gradient_has_the_same_mask(mode):
    ms.set_seed(1)
    layer, x = nn.Dropout(p=0.25), ones(4000)
    np.testing.assert_array_equal(layer(x).asnumpy(), 1)
    layer.set_train()
    y, gradient = (one.asnumpy() for one in ms.value_and_grad(layer)(x))
    np.testing.assert_array_equal(gradient, y)
    np.testing.assert_allclose(np.unique(y), [0, 4 / 3], rtol=1e-6)
    assert np.mean(y == 0) == pytest.approx(0.25, abs=0.03)
    assert (layer(x).asnumpy() != layer(x).asnumpy()).any()


COUNT = 20000
DISTRIBUTIONS = {
    "normal": (lambda: ops.normal((COUNT,), 1.0, 2.0), 1, 2),
    "laplace": (lambda: ops.laplace((COUNT,), 1.0, 0.5), 1, 0.5**0.5),
    "truncated": (lambda: ops.TruncatedNormal()((COUNT,)), 0, 0.8796),
    "rand": (lambda: ops.rand(COUNT, dtype=ms.float16), 0.5, 12**-0.5),
    "randint": (lambda: ops.randint(-1, 2, (COUNT,)), 0, (2 / 3) ** 0.5),
    "bernoulli": (lambda: ops.bernoulli(ones(COUNT), 0.2), 0.2, 0.4),
    "multinomial": (lambda: ops.multinomial(ms.Tensor([1.0, 0.0, 3.0]), COUNT), 1.5, 0.75**0.5),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_have_their_moments_and_follow_from_the_seed(name):
    draw, mean, deviation = DISTRIBUTIONS[name]
    ms.set_seed(2)
    values = draw().asnumpy().astype(np.float64)
    assert values.mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert values.std() == pytest.approx(deviation, rel=0.03)
    ms.set_seed(2)
    np.testing.assert_array_equal(draw().asnumpy(), values)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.Conv2d(4, 4, 3, padding=1), ValueError, "pad_mode"),
        (lambda: nn.Conv2d(4, 6, 3, group=4), ValueError, "group"),
        (lambda: nn.Conv2d(4, 4, 1.5), TypeError, "kernel_size"),
        (lambda: ops.Conv2D(5, 1)(ones(1, 2, 3, 3), ones(4, 2, 1, 1)), ValueError, "out_channel"),
        (lambda: ops.Conv2D(4, 3)(ones(1, 2, 3, 3), ones(4, 2, 1, 1)), ValueError, "kernel_size"),
        (lambda: nn.MaxPool2d(2, ceil_mode=True), ValueError, "ceil_mode"),
        (lambda: nn.BatchNorm2d(2)(ones(3, 2)), ValueError, "rank 4"),
        (lambda: ops.interpolate(ones(1, 1, 2, 2), 3, 2.0), ValueError, "either"),
        (lambda: ops.nll_loss(ones(1, 3), ms.Tensor([3])), RuntimeError, "ind"),
        (lambda: ops.nll_loss(ones(1, 3), ms.Tensor([-1])), RuntimeError, "ind"),
        (lambda: ops.multinomial(ones(3), 4, replacement=False), ValueError, "num_samples"),
    ],
)
def test_a_bad_call_names_its_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_sampled_softmax_is_the_cross_entropy_of_the_true_and_the_drawn_classes():
    rng = np.random.default_rng(0)
    weights, biases, x = (np.float32(rng.normal(size=shape)) for shape in ((5, 3), 5, (2, 3)))
    drawn = (ms.Tensor([0, 4]), ones(2, 1) / 2, ones(2) / 4)
    layer = nn.SampledSoftmaxLoss(2, 5, sampled_values=drawn)
    losses = layer(*map(ms.Tensor, (weights, biases, [1, 2], x)))
    odds = np.exp(x @ weights.T + biases)
    true = 2 * odds[[0, 1], [1, 2]]
    wanted = -np.log(true / (true + 4 * odds[:, [0, 4]].sum(1)))
    np.testing.assert_allclose(losses.asnumpy(), wanted, rtol=1e-5)
