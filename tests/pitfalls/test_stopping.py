"""SIGTERM in the middle of computing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve

from tests.support.models import add_model, model_bytes, node
from tests.support.server import eventually

SIZE, PRODUCTS = 512, 40


def slow_identity():
    """Fills a matrix with x, and averages its rows again and again."""
    nodes = [
        node("Expand", ["x", "shape"], ["v0"]),
        *(node("MatMul", [f"v{i}", "w"], [f"v{i + 1}"]) for i in range(PRODUCTS)),
        node("ReduceMax", [f"v{PRODUCTS}"], ["y"]),
    ]
    w = np.full((SIZE, SIZE), 1 / SIZE, np.float32)
    return model_bytes(nodes, {"x": [1, 1]}, {"y": [1, 1]}, w=w, shape=np.array(w.shape))


def test_eight_requests_that_are_computing_finish_after_sigterm(start, tmp_path):
    add_model(tmp_path / "models", "slow", "instance_group { count: 8 }", slow_identity())
    server = start(
        f"--model-repository={tmp_path / 'models'}", "--exit-timeout-secs=3600", "--threads=8"
    )

    def infer(value):
        x = {"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [value]}
        return server.rest("/v2/models/slow/infer", {"inputs": [x]})

    with ThreadPoolExecutor(8) as pool:
        with opserve.Client(server.grpc) as client:
            before = client.info().counters["runs"]
            calls = [pool.submit(infer, value) for value in range(8)]
            eventually(lambda: client.info().counters["runs"] == before + 8)
        assert server.stop() == 0
    replies = [call.result() for call in calls]
    assert [reply.status for reply in replies] == [200] * 8
    assert [reply.json()["outputs"][0]["data"] for reply in replies] == [[n] for n in range(8)]
