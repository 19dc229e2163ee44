"""Models with tens of thousands of inputs and outputs."""

from pathlib import Path

import pytest

from tests.support.models import add_model, model_bytes, node

FEW, MANY = 2_500, 50_000
# Linear work grows 20 times, or more once it leaves the caches. Quadratic work grows 400 times.
MOST_GROWTH = 100


def processor_ticks(server):
    """Unlike the time that passes, it does not count other processes."""
    return sum(map(int, Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]))


def ticks_of(server, path, body):
    before = processor_ticks(server)
    reply = server.rest(path, body)
    assert reply.status == 200, reply.body[:1000]
    return processor_ticks(server) - before + 1, reply.json()


@pytest.fixture
def server(start, repository):
    for count in (FEW, MANY):
        xs, ys = ([f"{role}{i:05}" for i in range(count)] for role in "xy")
        nodes = [node("Neg", [x], [y]) for x, y in zip(xs, ys, strict=True)]
        model = model_bytes(nodes, dict.fromkeys(xs, [1]), dict.fromkeys(ys, [1]))
        add_model(repository, str(count), None, model)
    return start(f"--model-repository={repository}", "--model-control-mode=explicit", "--threads=1")


def load(server, count):
    return ticks_of(server, f"/v2/repository/models/{count}/load", {})[0]


def test_loading_is_linear(server):
    assert MOST_GROWTH * load(server, FEW) > load(server, MANY)


def test_answering_is_linear(server):
    def answer(count):
        load(server, count)
        numbers = range(count)
        x = {"datatype": "FP32", "shape": [1]}
        body = {
            "inputs": [x | {"name": f"x{i:05}", "data": [i]} for i in numbers],
            "outputs": [{"name": f"y{i:05}"} for i in numbers],
        }
        ticks, reply = ticks_of(server, f"/v2/models/{count}/infer", body)
        assert [y["data"] for y in reply["outputs"]] == [[-i] for i in numbers]
        return ticks

    assert MOST_GROWTH * answer(FEW) > answer(MANY)
