"""Tensors that stay on the device: between an ensemble's steps, and as a sequence's state."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

from tests.support.models import add_model, plus
from tests.support.pipelines import (
    PADDING,
    PATIENT,
    chain,
    ensemble,
    masked_mean,
    parameters,
    recorder,
    recorder_config,
    step,
)

PAIRS = f"max_batch_size: 2 dynamic_batching {{ {PATIENT} }}\n"


def infer(server, model, x, **flags):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, len(x)], "data": x}
    reply = server.rest(f"/v2/models/{model}/infer", {"inputs": [tensor], "parameters": flags})
    assert reply.status == 200, reply.body
    return reply.json()["outputs"][0]["data"]


def test_batches_of_steps_are_split_padded_and_cut_there(start_on_harness, repository, tmp_path):
    add_model(repository, "one", PAIRS, plus(1))
    add_model(repository, "mean", PAIRS + parameters(PADDING), masked_mean())
    add_model(repository, "alone", "max_batch_size: 1", plus(1))
    add_model(repository, "twice", chain("one", "one", more="max_batch_size: 1"))
    steps = step("alone", {"x": "x"}, {"y": "t"}), step("mean", {"x": "t", "mask": "t"}, {"y": "y"})
    add_model(repository, "centred", ensemble(*steps, more="max_batch_size: 1"))
    server = start_on_harness(
        f"--model-repository={repository}",
        "--exit-on-error",
        EMU_TRACE_FILE=(trace := tmp_path / "trace"),
    )
    trace.unlink()
    with ThreadPoolExecutor() as pool:
        ys = list(pool.map(lambda x: infer(server, "twice", x), [[1, 2], [3, 4]]))
        assert ys == [[3, 4], [5, 6]]
        rows = [[1, 2], [3, 4, 8]]
        for x, y in zip(rows, pool.map(lambda x: infer(server, "centred", x), rows), strict=True):
            t = np.add(x, 1)
            assert_allclose(y, t - np.average(t, weights=t), atol=1e-5)
    assert trace.read_text().split().count("download") == 4  # The replies.


def test_states_are_joined_and_split_there(start_on_harness, repository, tmp_path):
    add_model(repository, "m", recorder_config(f"oldest {{ {PATIENT} }}", rows=2), recorder())
    trace = tmp_path / "trace"
    server = start_on_harness(f"--model-repository={repository}", EMU_TRACE_FILE=trace)

    def send(sequence, x, **flags):
        return infer(server, "m", [x], sequence_id=sequence, **flags)[:-3]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda i: send(i, i, sequence_start=True), [1, 2]))
        trace.unlink()
        assert list(pool.map(lambda i: send(i, -i), [1, 2])) == [[1, -1], [2, -2]]
    assert trace.read_text().split().count("download") == 2  # The replies.
