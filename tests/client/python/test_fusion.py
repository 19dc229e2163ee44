"""What exporters write out, and the server runs as one step. NumPy gives the values."""

import numpy as np
import pytest
from onnx import TensorProto
from tests.support.models import model_bytes, node

from opserve import ops

onnx = ops.onnx
RANDOM = np.random.default_rng(0)


def draw(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def steps_of(network, *inputs, **options):
    return [step.name for step in network.explain(*inputs, **options).steps if step.name != "Copy"]


X, SCALE, BIAS = draw(2, 7, 40) + 3, draw(40), draw(40)
TWO, ONE, EPSILON = np.float32(2), np.float32(1), np.float32(1e-5)


def mean(x, axis=-1):
    return onnx.ReduceMean(x, np.array([axis]))


def layer_norm(x, axis=-1):
    centred = x - mean(x, axis)
    return centred / onnx.Sqrt(mean(onnx.Pow(centred, TWO), axis) + EPSILON) * SCALE + BIAS


def rms_norm(x):
    return SCALE * (x * onnx.Div(ONE, onnx.Sqrt(mean(x * x) + EPSILON)))


def softmax(x):
    powers = onnx.Exp(x - onnx.ReduceMax(x, np.array([-1])))
    return powers / onnx.ReduceSum(powers, np.array([-1]))


def normalised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    ("function", "step", "want"),
    [
        (layer_norm, "LayerNorm", normalised(X, -1) * SCALE + BIAS),
        (rms_norm, "RmsNorm", X / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-5) * SCALE),
        (softmax, "Softmax", np.exp(X) / np.exp(X).sum(-1, keepdims=True)),
    ],
)
def test_a_norm_that_is_written_out_is_one_step(client, function, step, want):
    network = client.trace(function, X)
    assert steps_of(network, X) == [step]
    assert step not in steps_of(network, X, exact=True)
    np.testing.assert_allclose(network(X).numpy(), want, rtol=1e-4, atol=1e-5)
    assert network.compare(X, backend="cpu")


def test_a_norm_of_another_axis_is_left_alone(client):
    network = client.trace(lambda x: layer_norm(x, 1), X)
    assert "LayerNorm" not in steps_of(network, X)
    want = normalised(X, 1) * SCALE + BIAS
    np.testing.assert_allclose(network(X).numpy(), want, rtol=1e-4, atol=1e-5)


def test_a_bias_a_residual_and_an_activation_join_a_product_through_a_reshape(client):
    w = draw(40, 40)

    def layer(x):
        rows = onnx.MatMul(onnx.Reshape(x, np.array([-1, 40])), w)
        return onnx.Tanh(onnx.Reshape(rows, np.array([2, 7, 40])) + BIAS + x)

    network = client.trace(layer, X)
    assert steps_of(network, X) == ["MatMul+Bias+Add+Tanh"]
    np.testing.assert_allclose(network(X).numpy(), np.tanh(X @ w + BIAS + X), atol=1e-4)


def test_a_gate_joins_its_product(client):
    gate, up = draw(40, 48), draw(40, 48)

    def swiglu(x):
        opening = onnx.MatMul(x, gate)
        return opening * onnx.Sigmoid(opening) * onnx.MatMul(x, up)

    network = client.trace(swiglu, X)
    assert len(steps_of(network, X)) == 2
    want = (X @ gate) / (1 + np.exp(-(X @ gate).astype(np.float64))) * (X @ up)
    np.testing.assert_allclose(network(X).numpy(), want, rtol=1e-4, atol=1e-2)
    assert network.compare(X, backend="cpu")


@pytest.mark.parametrize("weight_zero_point", [0, 3])
@pytest.mark.parametrize("convolves", [False, True])
def test_quantise_and_dequantise_pairs_become_an_integer_product(
    client, convolves, weight_zero_point
):
    x = RANDOM.integers(0, 256, (2, 24, 5, 24), np.uint8)
    w = RANDOM.integers(-128, 128, (16, 24), np.int8)
    # Powers of two, so that the float ops are exact too.
    scales = (2.0 ** RANDOM.integers(-9, -6, 16)).astype(np.float32)
    zero_points = np.full(16, weight_zero_point, np.int8)

    nodes = [
        node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["a"]),
        node("DequantizeLinear", ["w", "scales", "zero_points"], ["b"], axis=0 if convolves else 1),
        node("Conv" if convolves else "MatMul", ["a", "b"], ["c"]),
        node("QuantizeLinear", ["c", "y_scale", "y_zero"], ["y"]),
    ]
    constants = {
        "w": w.reshape(16, 24, 1, 1) if convolves else w.T.copy(),
        "scales": scales,
        "zero_points": zero_points,
        "x_scale": np.array(1 / 64, np.float32),
        "x_zero": np.array(120, np.uint8),
        "y_scale": np.array(1 / 8, np.float32),
        "y_zero": np.array(100, np.uint8),
    }
    network = client.load_onnx(
        model_bytes(nodes, {"x": x.shape}, {"y": None}, TensorProto.UINT8, **constants)
    )
    assert any(step.startswith("Fused") for step in steps_of(network, x))
    weights = (w.astype(np.float64) - weight_zero_point) * scales[:, None]
    y = np.einsum("nchw,fc->nfhw" if convolves else "nhwc,fc->nhwf", (x - 120.0) / 64, weights)
    np.testing.assert_array_equal(network(x).numpy(), np.clip(np.rint(y * 8) + 100, 0, 255))
    assert network.compare(x, backend="cpu")


def test_each_row_may_have_its_own_scale(client):
    x = np.float32([[0, 51, 255], [-2, 0, 0.55], [0, 0, 0]])
    values, scales, zero_points = client.ops.onnx.DynamicQuantizeLinear(x, per_row=True)
    assert values.numpy().tolist() == [[0, 51, 255], [0, 200, 255], [0, 0, 0]]
    np.testing.assert_allclose(scales.numpy(), [[1], [0.01], [1]], rtol=1e-6)
    assert zero_points.numpy().tolist() == [[0], [200], [0]]


@pytest.mark.parametrize("rows", [1, 3, 9])
@pytest.mark.parametrize("accuracy_level", [0, 4])
def test_four_bit_weights_keep_the_digits_of_the_other_factor(client, rows, accuracy_level):
    codes, scales, x = RANDOM.integers(0, 16, (40, 3, 32), np.uint8), draw(40, 3), draw(rows, 96)
    x[0, 5] = 300
    packed = codes[..., ::2] | codes[..., 1::2] << 4
    attributes = {"K": 96, "N": 40, "bits": 4, "block_size": 32, "accuracy_level": accuracy_level}
    network = client.trace(lambda x: onnx.microsoft.MatMulNBits(x, packed, scales, **attributes), x)
    want = x @ ((codes - 8.0) * scales[..., None]).reshape(40, 96).T
    assert np.linalg.norm(network(x).numpy() - want) < 2e-4 * np.linalg.norm(want)
    assert network.compare(x, backend="cpu")
