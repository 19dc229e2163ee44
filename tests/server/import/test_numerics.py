"""Right results that rounding could spoil, and that `compare` must not call wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

node = helper.make_node
BACKENDS = ["cpu", "reference"]


@pytest.fixture
def load(opserve_client):
    def load_model(nodes, inputs, **constants):
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
        y = helper.make_empty_tensor_value_info("y")
        graph = helper.make_graph(nodes, "test", declared, [y], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])
        return opserve_client.load_onnx(model.SerializeToString())

    return load_model


def normal(seed, *shape, scale=1, dtype=np.float32):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


@pytest.mark.parametrize("channels", [3, 32])
def test_a_norm_after_a_convolution_of_a_blank_picture_is_zero(load, channels):
    x = np.full((1, channels, 112, 112), 255, np.float32)
    nodes = [node("Conv", ["x", "w"], ["c"]), node("InstanceNormalization", ["c", "s", "b"], ["y"])]
    weight = normal(0, 32, channels, 3, 3, scale=0.06)
    network = load(nodes, {"x": x}, w=weight, s=np.ones(32, "f"), b=np.zeros(32, "f"))
    assert_array_equal(network.run(x, backend="cpu").outputs["y"], 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_attention_in_float16_keeps_its_scores_in_float32(load, backend):
    q, k, v = (normal(seed, 1, 2, 8, 64, dtype=np.float16) for seed in range(3))
    q[..., 0] = k[..., 0] = 800
    scores = q.astype("d") @ k.astype("d").swapaxes(-1, -2) / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    network = load([node("Attention", ["q", "k", "v"], ["y"])], {"q": q, "k": k, "v": v})
    y = network.run(q, k, v, backend=backend).outputs["y"]
    assert y.dtype == np.float16
    assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ v, atol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_rounding_that_fusion_skips_is_no_fault_of_the_plan(load, seed):
    x = normal(seed, 64, 64, scale=100, dtype=np.float16)
    nodes = [
        node("MatMul", ["x", "w"], ["product"]),
        node("Add", ["product", "b"], ["logits"]),
        node("Softmax", ["logits"], ["y"]),
    ]
    weight, bias = normal(9, 64, 100, scale=1 / 8, dtype="e"), normal(8, 100, dtype="e")
    assert load(nodes, {"x": x}, w=weight, b=bias).compare(x, backend="cpu")


@pytest.mark.parametrize(
    "mean",
    [node("AveragePool", ["x"], ["y"], kernel_shape=[2, 2]), node("ReduceMean", ["x"], ["y"])],
)
def test_a_mean_whose_partial_sums_overflow_is_not_called_wrong(load, mean):
    x = normal(0, 1, 1, 4, 4)
    x[0, 0, :2] = np.finfo("f").min
    findings = load([mean], {"x": x}).compare(x, backend="cpu").findings
    assert "wrong" not in [finding.verdict for finding in findings]
