"""What each back end does, and says that it did. CUDA runs on the host harness."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import opserve
import pytest

from tests.support.models import add_model, model_bytes, node
from tests.support.server import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
WORKLOADS = ROOT / "tests/workloads/pitfalls"
CUDA_ON_HOST = ROOT / "kernels/cuda/libopserve_cuda_on_host.so"
sys.path.append(str(ROOT / "deploy/gpu-check"))

# The reference is no server's default, so it serves no model.
on_serving_backends = pytest.mark.parametrize("backend", ["cpu", "cuda"])


@pytest.fixture(params=["cpu", "reference", "cuda"])
def backend(request):
    return request.param


@pytest.fixture
def flags(backend):
    if backend != "cuda":
        return ["--backend=cpu"]
    if not CUDA_ON_HOST.exists():
        pytest.skip("this build has no CUDA back end")
    return ["--backend=cuda", f"--cuda-library={CUDA_ON_HOST}"]


def test_float32_stays_strict_and_the_reply_says_so(start, flags, backend):
    x, w = np.full((1, 64, 1, 1), 1 + 2**-12, np.float32), np.ones((64, 64, 1, 1), np.float32)
    with opserve.Client(start(*flags).grpc, backend=backend) as client:
        network = client.trace(lambda x: client.ops.Conv2D(x, w), x)
        for y in (client.ops.Conv2D(x, w), network(x)):
            assert (y.stats.backend, y.stats.precision) == (backend, "strict")
            assert set(y.numpy().flat) == {64.015625}
        used = network.run(x, precision="tf32").stats.precision
        assert used == ("tf32" if backend == "cuda" else "strict")


def test_compare_names_the_first_node_that_overflows(start, cli, flags, backend):
    file, server = WORKLOADS / "force_fp16_overflows.json", start(*flags)
    done = cli("compare", file, "--json", "--server", server.grpc, "--backend", backend)
    assert done.returncode == 1, done.stderr
    assert json.loads(done.stdout)["first_divergence"] == "square"


def test_the_gpu_bundles_checks_of_one_server_pass(flags, backend):
    from served import served_checks

    programs = (Path(os.environ[name]) for name in ("OPSERVE_PROGRAM", "OPSERVE_SERVER_PROGRAM"))
    checks = served_checks(
        *programs, WORKLOADS, backend, time.monotonic() + PATIENCE_SECONDS, flags
    )
    assert [(check.verdict.name, check.log) for check in checks] == [("PASSED", "")] * 3


@pytest.fixture
def serve_model(start, flags, tmp_path):
    """Starts a server whose model "m" runs on the back end."""

    def serve(config, model):
        add_model(tmp_path / "models", "m", config, model)
        return start(*flags, f"--model-repository={tmp_path / 'models'}")

    return serve


def infer(server, x):
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.ravel().tolist()}
    reply = server.rest("/v2/models/m/infer", {"inputs": [tensor]})
    assert reply.status == 200, reply.body
    return {y["name"]: np.reshape(y["data"], y["shape"]).tolist() for y in reply.json()["outputs"]}


def infer_as_one_batch(server, inputs):
    def executions():
        return int(server.rest("/v2/models/m/stats").json()["model_stats"][0]["execution_count"])

    before = executions()
    with ThreadPoolExecutor(len(inputs)) as pool:
        replies = list(pool.map(lambda x: infer(server, x), inputs))
    assert executions() == before + 1
    return replies


def batching(most, preferred):
    """Only a preferred size runs within the hour."""
    policy = f"preferred_batch_size: {preferred} max_queue_delay_microseconds: 3600000000"
    return f"max_batch_size: {most} dynamic_batching {{ {policy} }}"


@on_serving_backends
def test_each_caller_gets_its_own_rows_whatever_ran_before(serve_model):
    w = np.array([[1, 0, 1], [0, 1, 2]], np.float32)
    model = model_bytes([node("MatMul", ["x", "w"], ["y"])], {"x": ["n", 2]}, {"y": ["n", 3]}, w=w)
    server = serve_model("max_batch_size: 32", model)
    for first, rows in [(100, 10), (200, 2), (300, 10)]:
        x = np.arange(first, first + 2 * rows).reshape(rows, 2)
        assert infer(server, x) == {"y": (x @ w).tolist()}

    server, inputs = serve_model(batching(32, [32]), model), [np.array([[n, 7]]) for n in range(32)]
    assert infer_as_one_batch(server, inputs) == [{"y": (x @ w).tolist()} for x in inputs]


@on_serving_backends
def test_a_model_that_mixes_its_rows_mixes_no_callers(serve_model):
    nodes = [
        node("Concat", ["x", "x"], ["twice"], axis=0),
        node("ReduceSum", ["x", "zero"], ["sum"]),
    ]
    outputs = {"twice": ["m", 2], "sum": ["k", 2]}
    model = model_bytes(nodes, {"x": ["n", 2]}, outputs, zero=np.array([0]))
    inputs = [np.array([[n, -n]]) for n in range(8)]
    replies = infer_as_one_batch(serve_model(batching(8, [8]), model), inputs)
    assert replies == [{"twice": [[n, -n]] * 2, "sum": [[n, -n]]} for n in range(8)]


@on_serving_backends
def test_the_first_request_after_ready_builds_no_plan(serve_model, backend):
    nodes, w = [node("Conv", ["x", "w"], ["y"])], np.ones((1, 8, 3, 3), np.float32)
    model = model_bytes(nodes, {"x": ["n", 8, 3, 3]}, {"y": ["n", 1, 1, 1]}, w=w)
    server = serve_model("max_batch_size: 8", model)
    with opserve.Client(server.grpc) as client:
        assert client.info().backends[0].name == backend
        warm = client.info().counters["plans_compiled"]
        assert infer(server, np.ones((1, 8, 3, 3))) == {"y": [[[[72]]]]}
        assert client.info().counters["plans_compiled"] == warm > 0


def test_a_missing_gpu_is_an_error_with_its_reason_and_no_result(start, cli, tmp_path):
    server = start("--backend=auto", env={"CUDA_VISIBLE_DEVICES": "-1"})
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    arguments = ["op", "Neg", "x.npy", "-o", "y.npy", "--server", server.grpc]
    done = cli(*arguments, "--backend=cuda", cwd=tmp_path)
    with opserve.Client(server.grpc) as client:
        (cuda,) = (backend for backend in client.info().backends if backend.name == "cuda")
        assert client.ops.Neg([1.0]).stats.backend == "cpu"
    assert done.returncode == 3 and cuda.description and cuda.description in done.stderr
    assert not (tmp_path / "y.npy").exists()
