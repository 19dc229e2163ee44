"""Inputs and outputs that declare no rank have the shape [-2], and take any."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest

from tests.server.models.calls import failure, infer, request
from tests.support.onnx_text import expect, model

NEGATES = model("(float[] x) => (float[] y) { y = Neg(x) }")
ARRAYS = [np.full(shape, 2, np.float32) for shape in [(), (3,), (2, 1, 3)]]


def shapes_in_metadata(server):
    metadata = server.rest("/v2/models/m").json()
    return [tensor["shape"] for tensor in metadata["inputs"] + metadata["outputs"]]


def test_a_network_takes_any_rank_but_only_its_dtype(opserve_client):
    network = opserve_client.load_onnx(NEGATES)
    assert list(network.inputs["x"].shape) == list(network.outputs["y"].shape) == [-2]
    for x in ARRAYS:
        expect(network, [x], y=-x)
    with pytest.raises(opserve.InvalidArgumentError, match=r"declared float32\[-2\]"):
        network.run(np.int32([1]))


@pytest.mark.parametrize("config", [None, 'input { name: "x" dims: -2 }'])
def test_a_served_model_takes_any_rank(serve_model, config):
    server = serve_model(config, NEGATES)
    assert shapes_in_metadata(server) == [[-2], [-2]]
    for x in ARRAYS:
        assert infer(server, x=x) == {"y": (-x).tolist()}


def test_a_configuration_cannot_change_the_dtype(serve_model):
    config = 'output { name: "y" data_type: TYPE_INT32 }'
    assert "the model has float32" in failure(serve_model(config, NEGATES))


def test_requests_of_one_shape_are_batched(serve_model):
    config = """max_batch_size: 2
        dynamic_batching { preferred_batch_size: 2 max_queue_delay_microseconds: 3600000000 }"""
    server = serve_model(config, NEGATES)
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda x: infer(server, x=x)["y"], [[[[1, 2]]], [[[3, 4]]]])
        assert list(replies) == [[[[-1, -2]]], [[[-3, -4]]]]
    assert "batch axis" in server.rest("/v2/models/m/infer", request(x=1)).json()["error"]


def test_a_saved_network_keeps_its_open_rank(start, repository):
    first = start(f"--model-repository={repository}", "--model-control-mode=explicit")
    with opserve.Client(first.grpc) as client:
        client.load_onnx(NEGATES).save("m")
    later = start(f"--model-repository={repository}")
    assert shapes_in_metadata(later) == [[-2], [-2]]
    for x in ARRAYS:
        assert infer(later, x=x) == {"y": (-x).tolist()}


def test_a_random_input_needs_a_shape(opserve_client, cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(NEGATES)
    command = "bench", tmp_path / "m.onnx", f"--server={opserve_client.address}", "--seconds=0.01"
    refused = cli(*command)
    assert refused.returncode == 2
    assert "declares no rank, so it needs --input or --shape" in refused.stderr
    assert cli(*command, "--shape=x=2,3").returncode == 0
