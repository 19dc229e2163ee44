"""Models that change or go while they serve."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.server.limits.calls import MIB, Caller
from tests.support.models import add_model, model_bytes, node, plus
from tests.support.process import proc_figure
from tests.support.server import eventually


@pytest.fixture
def server(start, repository):
    return start(f"--model-repository={repository}", "--model-control-mode=explicit")


def control(server, action):
    return server.rest(f"/v2/repository/models/m/{action}", {}).status


def infer(server, values):
    x = {"name": "x", "datatype": "FP32", "shape": [1, len(values)], "data": values}
    reply = server.rest("/v2/models/m/infer", {"inputs": [x]})
    assert reply.status == 200, reply.body
    return reply.json()["outputs"][0]["data"]


def test_twenty_swaps_under_eight_callers_give_whole_answers(server, repository):
    add_model(repository, "m", "", plus(1))
    assert control(server, "load") == 200
    amounts, is_over = [], threading.Event()

    def call(x):
        while not is_over.is_set():
            (amount,) = {y - x for y in infer(server, [x] * 64)}
            amounts.append(amount)

    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(call, x) for x in range(8)]
        try:
            for amount in [2, 1] * 10:
                add_model(repository, "m", None, plus(amount))
                assert control(server, "load") == 200
                amounts.clear()
                eventually(lambda: amount in amounts or any(c.done() for c in callers))  # noqa: B023
                assert set(amounts) <= {1, 2}
            add_model(repository, "m", None, b"not a model")
            assert control(server, "load") != 200
            assert infer(server, [0]) == [1]
        finally:
            is_over.set()
    for caller in callers:
        caller.result()


def load_weights_of_96_mib(server, repository):
    """In blocks of a size that the device would keep for reuse."""
    weights = {f"w{i}": np.full((1024, 1024), 2**-10, np.float32) for i in range(24)}
    nodes = [node("MatMul", [f"v{i}" if i else "x", f"w{i}"], [f"v{i + 1}"]) for i in range(24)]
    add_model(
        repository, "m", "", model_bytes(nodes, {"x": [1, 1024]}, {"v24": [1, 1024]}, **weights)
    )
    assert control(server, "load") == 200
    assert infer(server, [3] * 1024) == [3] * 1024


def test_nothing_of_a_model_is_left_when_unload_returns(server, repository):
    caller = Caller(server)
    load_weights_of_96_mib(server, repository)
    loaded = proc_figure(server.pid, "RssAnon")
    assert caller.used_bytes() > 96 * MIB and 'model="m"' in server.scrape()
    assert control(server, "unload") == 200
    freed = loaded - proc_figure(server.pid, "RssAnon")
    assert (caller.used_bytes(), caller.count("cached_plans")) == (0, 0)
    assert 'model="m"' not in server.scrape()
    # A sanitizer holds freed memory back.
    assert freed > 90 * MIB or server.is_sanitized()
