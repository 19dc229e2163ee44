"""What whole networks ask of a GPU, counted on the harness with no kernel run."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import opserve
import pytest
from networks import minilm, resnet50, vit

from tests.support.models import add_model, model_bytes, node


def inputs_of(network, dtype, batch):
    if network is minilm:
        return [np.ones((batch, 128), np.int64)] * 2
    return [np.zeros((batch, 3, 224, 224), dtype)]


# Its checks would add launches, and its kernels a capture.
NO_GENERATION = "--disable-kernel=generated"
# The most launches and library calls of one run.
MOST_CALLS = {resnet50: 106, vit: 103, minilm: 56}
# Each convolution and product is one, but Q, K and V share theirs, and attention needs none.
LIBRARY_CALLS = {resnet50: 54, vit: 50, minilm: 24}


@pytest.fixture
def client(start_on_harness, tmp_path):
    """Of a server that launches everything anew, and traces it."""
    variables = {"EMU_DRY_RUN": tmp_path / "dry", "EMU_TRACE_FILE": tmp_path / "trace"}
    server = start_on_harness("--no-cuda-graphs", NO_GENERATION, **variables)
    (tmp_path / "dry").touch()
    with opserve.Client(server.grpc, forbid_fallback=True) as client:
        yield client


def calls_of(run, tmp_path):
    run()  # It packs the weights.
    (tmp_path / "trace").unlink()
    run()
    names = (tmp_path / "trace").read_text().splitlines()
    return [name for name in names if name not in ("upload", "download")]


@pytest.mark.parametrize(("dtype", "precision"), [(np.float16, "strict"), (np.float32, "tf32")])
@pytest.mark.parametrize("network", [resnet50, vit, minilm])
def test_a_larger_batch_takes_no_more_calls(client, tmp_path, network, dtype, precision):
    loaded, counts = client.load_onnx(network(dtype)), {}
    for batch in 1, 32, 64:
        run = partial(loaded.run, *inputs_of(network, dtype, batch), precision=precision)
        names = calls_of(run, tmp_path)
        counts[batch] = len(names)
        assert (
            sum(name.startswith(("cudnn", "cublasLt")) for name in names) <= LIBRARY_CALLS[network]
        )
        assert not [name for name in names if "tiled.cu" in name or "direct.cu" in name]
        # Only MiniLM's mask starts as integers.
        assert sum("GeneralMachine" in name for name in names) <= (network is minilm)
    assert 0 < max(counts[32], counts[64]) <= counts[1] <= MOST_CALLS[network], counts


def test_a_batch_of_requests_takes_hardly_more_calls(client, tmp_path):
    """The batcher maps the model over its requests."""
    inputs = inputs_of(minilm, np.float16, 1)
    mapped = opserve.vmap(client.load_onnx(minilm(np.float16)))
    names = calls_of(lambda: mapped(*(np.stack([x] * 32) for x in inputs)).numpy(), tmp_path)
    # A reshape then lies between the keys' scale and attention, in each of six layers.
    assert 0 < len(names) <= MOST_CALLS[minilm] + 6


@pytest.mark.parametrize("network", [resnet50, vit, minilm])
def test_a_batch_of_64_is_one_graph(start_on_harness, tmp_path, network):
    server = start_on_harness(NO_GENERATION, EMU_DRY_RUN=tmp_path / "dry")
    (tmp_path / "dry").touch()
    with opserve.Client(server.grpc) as client:
        loaded, inputs = client.load_onnx(network(np.float16)), inputs_of(network, np.float16, 64)
        before = client.info().counters["graphs_replayed"]
        for _ in range(2):  # The first run is launched.
            loaded.run(*inputs)
        assert client.info().counters["graphs_replayed"] == before + 1


def share_replayed(server, call, calls_each):
    with opserve.Client(server.grpc) as client, ThreadPoolExecutor(16) as pool:
        before = dict(client.info().counters)
        list(pool.map(lambda caller: [call(caller, i) for i in range(calls_each)], range(16)))
        after = client.info().counters
        assert after["graphs_failed"] == 0
        return (after["graphs_replayed"] - before["graphs_replayed"]) / (
            after["runs"] - before["runs"]
        )


def test_sixteen_callers_of_minilm_replay(start_on_harness, tmp_path):
    server = start_on_harness(NO_GENERATION, EMU_DRY_RUN=tmp_path / "dry")
    (tmp_path / "dry").touch()
    with opserve.Client(server.grpc) as client:
        loaded, inputs = client.load_onnx(minilm(np.float16)), inputs_of(minilm, np.float16, 1)
        assert share_replayed(server, lambda *_: loaded.run(*inputs), 10) >= 0.95


def test_sixteen_callers_of_a_batched_model_replay_and_get_their_own_rows(
    start_on_harness, tmp_path
):
    w = np.array([[1, 0, 1], [0, 1, 2]], np.float32)
    nodes = [node("Neg", ["x"], ["minus"]), node("MatMul", ["minus", "w"], ["y"])]
    model = model_bytes(nodes, {"x": ["n", 2]}, {"y": ["n", 3]}, w=w)
    add_model(tmp_path / "models", "m", "max_batch_size: 4 dynamic_batching {}", model)
    server = start_on_harness(f"--model-repository={tmp_path / 'models'}")

    def infer(caller, i):
        x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [caller, i]}
        (y,) = server.rest("/v2/models/m/infer", {"inputs": [x]}).json()["outputs"]
        assert y["data"] == [-caller, -i, -caller - 2 * i]

    assert share_replayed(server, infer, 60) >= 0.95
