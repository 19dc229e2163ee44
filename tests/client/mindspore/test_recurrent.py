"""Recurrent layers, against PyTorch 2.13's results in recurrent.json.

There, inputs and weights were made by `wave`, and the sequences were packed by their lengths.
"""

import json
import pathlib

import numpy as np
import pytest

import opserve.mindspore as ms
from opserve.mindspore import Tensor, nn, ops

RESULTS = json.loads((pathlib.Path(__file__).parent / "recurrent.json").read_text())
LENGTHS = [3, 2]


def wave(shape, shift):
    return Tensor(np.sin(np.arange(np.prod(shape)) * 1.7 + shift).reshape(shape) / 2, ms.float32)


def with_weights(layer):
    for shift, weight in enumerate(sorted(layer.trainable_params(), key=lambda one: one.name)):
        weight.set_data(wave(weight.shape, shift))
    return layer


def two_layers(name):
    keywords = {"nonlinearity": "relu"} if name == "RNN" else {}
    return with_weights(getattr(nn, name)(3, 2, 2, bidirectional=True, **keywords))


def states(name, shape):
    return (wave(shape, 1), wave(shape, 2)) if "LSTM" in name else wave(shape, 1)


def assert_close(ours, wanted):
    np.testing.assert_allclose(np.asarray(ours), wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
def test_layers_and_their_gradients(name, mode):
    layer, x = two_layers(name), wave((3, 2, 3), 0)
    others = states(name, (4, 2, 2)), Tensor(LENGTHS)
    y, last = layer(x, *others)
    assert_close(y, RESULTS[name]["y"])
    assert_close(last, RESULTS[name]["last"])
    dx, (dw,) = ms.grad(lambda x: layer(x, *others)[0].sum(), 0, layer.w_hh_list[:1])(x)
    assert_close(dx, RESULTS[name]["dx"])
    assert_close(dw, RESULTS[name]["dw"])


@pytest.mark.parametrize("name", ["LSTMCell", "GRUCell", "RNNCell"])
def test_cells(name, mode):
    cell = with_weights(getattr(nn, name)(3, 2))
    assert_close(cell(wave((2, 3), 0), states(name, (2, 2))), RESULTS[name])


def test_the_primitive_takes_all_matrices_and_then_all_biases():
    layer = two_layers("LSTM")
    pairs = [
        *zip(layer.w_ih_list, layer.w_hh_list, strict=True),
        *zip(layer.b_ih_list, layer.b_hh_list, strict=True),
    ]
    w = ops.cat([one.reshape(-1, 1, 1) for pair in pairs for one in pair])
    lstm = ops.LSTMV2(3, 2, 2, True, True, 0.0)
    y, *_ = lstm(wave((3, 2, 3), 0), *states("LSTM", (4, 2, 2)), w, Tensor(LENGTHS))
    assert_close(y, RESULTS["LSTM"]["y"])


def test_states_are_zeros_by_default_and_the_batch_may_come_first():
    x, turned = wave((3, 2, 3), 0), with_weights(nn.GRU(3, 2, batch_first=True))
    y, _ = with_weights(nn.GRU(3, 2))(x, ops.zeros((1, 2, 2)))
    assert_close(turned(x.swapaxes(0, 1))[0], y.asnumpy().swapaxes(0, 1))
    with pytest.raises(ValueError, match="a state must have the shape"):
        turned(x, ops.zeros((1, 2, 2)))


def test_a_sequence_with_no_steps_keeps_its_state():
    h = wave((1, 2, 2), 1)
    _, last = nn.GRU(3, 2)(wave((3, 2, 3), 0), h, Tensor([0, 2]))
    assert_close(last[0, 0], h.asnumpy()[0, 0])
    with pytest.raises(TypeError, match="a tuple of two"):
        nn.LSTM(3, 2)(wave((3, 2, 3), 0), (h,))
