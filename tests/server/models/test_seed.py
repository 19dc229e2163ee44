"""A model that draws random numbers, through each way of calling it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest
import tritonclient.grpc as triton

from tests.server.models.calls import infer, request
from tests.support.models import model_bytes, node

X = np.zeros((1, 4), np.float32)
NOISE = model_bytes([node("RandomNormalLike", ["x"], ["y"])], {"x": ["n", 4]}, {"y": ["n", 4]})
PAIRS = "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 3600000000 }"


def seeded(server, seed):
    return server.rest("/v2/models/m/infer", request(x=X) | {"parameters": {"seed": seed}})


def drawn(server, seed):
    return np.float32([seeded(server, seed).json()["outputs"][0]["data"]]).tolist()


@pytest.mark.parametrize("seed", [0, 2**63 - 1])
def test_one_seed_gives_one_answer_to_every_client(serve_model, cli, tmp_path, seed):
    server = serve_model(None, NOISE)
    want = drawn(server, seed)
    assert drawn(server, 2**64 - 1) != want

    x = triton.InferInput("x", X.shape, "FP32").set_data_from_numpy(X)
    with triton.InferenceServerClient(server.grpc) as client:
        assert client.infer("m", [x], parameters={"seed": seed}).as_numpy("y").tolist() == want
    with opserve.Client(server.grpc) as client:
        assert client.open_model("m").run(X, seed=seed).outputs["y"].tolist() == want
    np.save(tmp_path / "x.npy", X)
    command = ["run", "m", "--input=x.npy", "--output-dir=.", "--server", server.grpc]
    assert cli(*command, f"--seed={seed}", cwd=tmp_path).returncode == 0
    assert np.load(tmp_path / "y.npy").tolist() == want


def test_the_requests_of_a_batch_draw_apart_and_a_seeded_one_runs_alone(serve_model):
    server = serve_model(PAIRS, NOISE)
    alone = drawn(server, 7)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda x: infer(server, x=x), [X, X])
        assert list(pool.map(lambda seed: drawn(server, seed), [7, 7])) == [alone, alone]
    assert first != second
    assert server.rest("/v2/models/m/stats").json()["model_stats"][0]["execution_count"] == 4


@pytest.mark.parametrize("seed", [-1, 0.5, "1"])
def test_a_bad_seed_is_refused(serve_model, seed):
    reply = seeded(serve_model(None, NOISE), seed)
    assert reply.status == 400 and '"seed" must be an integer' in reply.json()["error"]


def test_an_eager_call_takes_the_seed_in_force(start):
    with opserve.Client(start().grpc) as client:

        def draw(seed):
            with opserve.options(seed=seed):
                return client.ops.onnx.RandomNormalLike(X).numpy().tolist()

        assert draw(1) == draw(1) != draw(2)
        assert draw(None) != draw(None)
