"""Networks with If and Loop are served, saved, explained, compared and stopped like any other."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest

from tests.server.models.calls import infer
from tests.support.onnx_text import model
from tests.support.server import eventually

# Squares x twice if its largest element is positive, and else negates it.
SQUARES = model("""
    (float[n, 2] x) => (float[n, 2] y) <float zero = {0}, int64 trips = {2}> {
      largest = ReduceMax<keepdims = 0>(x)
      is_positive = Greater(largest, zero)
      y = If<
        then_branch = squares () => (float[] fourth) {
          fourth = Loop<body = square (int64 i, bool go, float[] v) => (bool go, float[] w) {
            w = Mul(v, v)
          }>(trips, "", x)
        },
        else_branch = negates () => (float[] negated) { negated = Neg(x) }>(is_positive)
    }""")

# Doubles x until it reaches 100, which 0 never does.
DOUBLES = model("""
    (float x) => (float y) <float limit = {100}, bool start = {1}> {
      y = Loop<body = twice (int64 i, bool go, float v) => (bool more, float w) {
        w = Add(v, v)
        more = Less(w, limit)
      }>("", start, x)
    }""")


def test_a_batch_goes_through_a_branch_and_a_loop(serve_model):
    config = """max_batch_size: 2
        dynamic_batching { preferred_batch_size: 2 max_queue_delay_microseconds: 3600000000 }"""
    server = serve_model(config, SQUARES)
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda x: infer(server, x=x)["y"], [[[1, 2]], [[3, -1]]])
        assert list(replies) == [[[1, 16]], [[81, 1]]]
    assert infer(server, x=[[-1, -2], [-3, 0]]) == {"y": [[1, 2], [3, 0]]}


def test_a_saved_network_keeps_its_subgraphs(start, repository):
    first = start(f"--model-repository={repository}", "--model-control-mode=explicit")
    with opserve.Client(first.grpc) as client:
        assert client.load_onnx(SQUARES).save("m") == 1
    later = start(f"--model-repository={repository}")
    (listed,) = later.rest("/v2/repository/index", {}).json()
    assert (listed["name"], listed["state"]) == ("m", "READY")
    assert infer(later, x=[[1, 2]]) == {"y": [[1, 16]]}
    assert infer(later, x=[[-1, -2]]) == {"y": [[1, 2]]}


def test_a_profile_shows_the_branch_that_ran(opserve_client):
    network = opserve_client.load_onnx(SQUARES)
    for x, ran, skipped in ([[1, 2]], "Mul", "Neg"), ([[-1, -2]], "Neg", "Mul"):
        steps = network.explain(np.float32(x), profile=True, backend="cpu").steps
        names = " ".join(step.name for step in steps)
        assert ran in names and skipped not in names
        assert all(step.HasField("time_ms") for step in steps)


def test_compare_names_the_node_and_its_reproducer_holds_the_subgraphs(
    opserve_client, cli, tmp_path
):
    x = np.float32([[2, 20]])  # 20 ** 4 is beyond float16.
    network = opserve_client.load_onnx(SQUARES)
    assert network.compare(x, backend="cpu")
    from_python = network.compare(x, backend="cpu", precision="force_fp16", repro=tmp_path / "py")
    assert from_python.first_divergence == "y"

    (tmp_path / "m.onnx").write_bytes(SQUARES)
    np.save(tmp_path / "x.npy", x)
    server = f"--server={opserve_client.address}"
    flags = [f"--input=x={tmp_path / 'x.npy'}", "--backend=cpu", "--precision=force_fp16"]
    done = cli("compare", tmp_path / "m.onnx", server, *flags, "--repro", tmp_path / "cli")
    assert done.returncode == 1, done.stderr

    (from_cli,) = (tmp_path / "cli").glob("*.json")
    for repro in from_python.repro, from_cli:
        assert json.loads(repro.read_text())["network"]["nodes"][-1]["op"] == "onnx.If"
        assert cli("test", server, repro).returncode == 1
        repro.write_text(repro.read_text().replace("force_fp16", "strict"))
        assert cli("test", server, repro).returncode == 0


def test_a_deadline_stops_a_loop_that_never_ends(start):
    server = start()
    with opserve.Client(server.grpc) as client:
        network = client.load_onnx(DOUBLES)
        assert network.run(np.float32(60)).outputs["y"] == 120
        with pytest.raises(opserve.DeadlineExceededError):
            network.run(np.float32(0), timeout=0.3)

        def runs_once_idle():
            before = client.info().counters["runs"]
            time.sleep(0.1)
            return client.info().counters["runs"] == before and before

        assert eventually(runs_once_idle) < client.info().limits["max_loop_iterations"]
        assert network.run(np.float32(3)).outputs["y"] == 192
    assert server.stop() == 0


# Keeps x, of 64 KiB, in each of n iterations.
KEEPERS = {
    "scan output": """y = Loop<body = b (int64 i, bool go) => (bool go, float[] x) {}>(n, "")""",
    "sequence": """none = SequenceEmpty()
      all = Loop<body = b (int64 i, bool go, seq(float[]) s) => (bool go, seq(float[]) t) {
        t = SequenceInsert(s, x) }>(n, "", none)
      y = ConcatFromSequence<axis = 0, new_axis = 1>(all)""",
}


@pytest.mark.parametrize("kept_in", KEEPERS)
def test_the_memory_limit_stops_a_loop_that_keeps_too_much(start, kept_in):
    x = np.ones(16384, np.float32)
    with opserve.Client(start("--memory-limit=32MiB").grpc) as client:
        text = f"(float[16384] x, int64 n) => (float[] y) {{ {KEEPERS[kept_in]} }}"
        network = client.load_onnx(model(text))
        with pytest.raises(opserve.ResourceExhaustedError, match="--memory-limit"):
            network.run(x, np.int64(2**62))
        assert network.run(x, np.int64(160)).outputs["y"].sum() == 160 * x.size
