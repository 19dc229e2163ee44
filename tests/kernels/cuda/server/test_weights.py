"""A served model keeps its weights only on the GPU."""

import re

import numpy as np
import opserve
import pytest
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

from tests.support.models import add_model, model_bytes, node


@pytest.mark.parametrize(
    ("op", "x_shape", "weight_shape"),
    [("MatMul", [2, 131], (131, 70)), ("Conv", [1, 32, 3, 3], (32, 32, 3, 3))],
)
def test_the_host_lets_go_of_weights_and_gets_them_back(
    start_on_harness, tmp_path, op, x_shape, weight_shape
):
    random = np.random.default_rng(0)
    weight, x = (random.standard_normal(shape, np.float32) for shape in (weight_shape, x_shape))
    y_shape = [f"size{axis}" for axis in range(x.ndim)]
    model = model_bytes([node(op, ["x", "w"], ["y"])], {"x": x_shape}, {"y": y_shape}, w=weight)
    repository = tmp_path / "models"
    add_model(repository, "m", "", model)
    control = ["--model-control-mode=explicit", "--load-model=m"]
    server = start_on_harness(f"--model-repository={repository}", *control)
    held = dict(re.findall(r'served_model_bytes\{device="(.*)"\} (\d+)', server.scrape()))
    assert held.pop("host") == "0"
    assert [int(size) // weight.nbytes for size in held.values()] == [1]

    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    with opserve.Client(server.grpc) as client:
        network = client.open_model("m")
        for backend in "cuda", "cpu":
            assert_allclose(network.run(x, backend=backend).outputs["y"], expected, atol=1e-4)
        network.save("copy")
    assert weight.tobytes() in (repository / "copy/1/model.opserve").read_bytes()
