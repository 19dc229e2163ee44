"""Clients side by side, of which one asks for too much or dies."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import opserve
import pytest
from opserve import messages as m

from tests.server.limits.calls import MIB, Caller, refusal, zeros
from tests.support.models import add_model, model_bytes, node
from tests.support.server import PATIENCE_SECONDS, eventually

ONE_BY_ONE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1]}]}


def test_expired_and_cancelled_calls_never_run_and_free_their_memory(start):
    caller = Caller(start("--threads=1"))
    running = caller.occupy_the_lane()
    request = caller.op_request("ReLU", zeros(1000))
    late = [caller.service.RunOp.future(request, timeout=0.01) for _ in range(50)]
    assert {call.code() for call in late} == {grpc.StatusCode.DEADLINE_EXCEEDED}
    eventually(lambda: caller.count("queued") == 0)
    cancelled = caller.service.RunOp.future(request)
    eventually(lambda: caller.count("queued") == 1)
    cancelled.cancel()
    eventually(lambda: caller.count("queued") == 0)
    running.cancel()
    eventually(lambda: caller.used_bytes() == 0)
    assert caller.count("runs") == 1


def test_an_output_larger_than_the_budget_is_refused_without_waiting(start):
    caller = Caller(start("--memory-limit=256MiB", "--threads=1"))
    running = caller.occupy_the_lane()
    error = refusal(lambda: caller.op("Padding", zeros(1024, 1), attrs={"pad_dim_size": 1 << 18}))
    assert error.code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "1 GiB" in str(error) and "--memory-limit" in str(error)
    running.cancel()
    assert caller.op("ReLU", zeros(1)).outputs[0].data == bytes(4)


def test_200_callers_at_a_queue_of_8_are_refused_while_probes_answer(start):
    server = start("--max-queue=8", "--threads=1")
    caller = Caller(server)
    running = caller.occupy_the_lane()
    calls = [caller.service.RunOp.future(caller.op_request("ReLU", zeros(1))) for _ in range(200)]
    eventually(lambda: sum(call.done() for call in calls) == 192)
    assert {refusal(call.result).reason for call in calls if call.done()} == {"QUEUE_FULL"}
    assert server.rest("/v2/health/ready").status == server.rest("/v2/health/live").status == 200
    running.cancel()
    assert sum(call.code() == grpc.StatusCode.OK for call in calls) == 8


def test_a_client_that_fills_the_queue_neither_refuses_nor_starves_another(start):
    server = start("--max-queue=4", "--threads=1")
    hog, other = Caller(server), Caller(server)
    running = hog.occupy_the_lane()
    endless, waiting = hog.endless_request(), []
    for count in range(1, 5):
        waiting.append(hog.service.RunNetwork.future(endless))
        eventually(lambda: hog.count("queued") == count)  # noqa: B023
    small = other.service.RunOp.future(other.op_request("ReLU", zeros(1)))
    assert refusal(lambda: waiting[3].result(PATIENCE_SECONDS)).reason == "QUEUE_FULL"
    running.cancel()
    eventually(lambda: hog.count("runs") >= 2)  # The small op may have had its turn too.
    waiting[0].cancel()
    assert small.result(PATIENCE_SECONDS).outputs[0].data == bytes(4)
    assert [call.cancel() for call in waiting[1:3]] == [True, True]


def test_a_python_op_that_did_not_wait_is_repeated_while_the_queue_is_full(start):
    server = start("--max-queue=0", "--threads=1")
    caller = Caller(server)
    with (
        opserve.Client(server.grpc, max_attempts=60) as patient,
        opserve.Client(server.grpc, max_attempts=1) as hasty,
    ):
        x, y = patient.tensor(0) + 1, hasty.tensor(0) + 1
        running = caller.occupy_the_lane()
        x, y = x + 1 + 1, y + 1
        with pytest.raises(opserve.ResourceExhaustedError) as caught:
            hasty.synchronize()
        assert (caught.value.reason, caught.value.op) == ("QUEUE_FULL", "Add")
        with pytest.raises(opserve.DeadlineExceededError), opserve.options(timeout=0.2):
            patient.synchronize()
        running.cancel()
        assert int(x) == 3


def test_a_product_of_parameters_waits_its_turn_though_it_is_folded(start):
    caller = Caller(start("--max-queue=0", "--threads=1"))
    product = m.Node(op="MatMul", inputs=["w", "w"], outputs=["y"])
    network = m.Network(parameters=[zeros(8, 8, name="w")], nodes=[product], outputs=["y"])
    request = m.ExplainNetworkRequest(session_id=caller.session, network_id=caller.create(network))
    running = caller.occupy_the_lane()
    assert refusal(lambda: caller.service.ExplainNetwork(request)).reason == "QUEUE_FULL"
    running.cancel()
    eventually(lambda: caller.service.ExplainNetwork.future(request).exception() is None)


def test_compiles_behind_a_waiting_fold_are_queued_and_can_be_cancelled(start):
    caller = Caller(start("--threads=1"))
    nodes = [
        m.Node(op="MatMul", inputs=["w", "w"], outputs=["square"]),
        m.Node(op="MatMul", inputs=["x", "square"], outputs=["y"]),
    ]
    x, w = m.Tensor(name="x", dtype="float32", shape=[-1, 8]), zeros(8, 8, name="w")
    network = caller.create(m.Network(inputs=[x], parameters=[w], nodes=nodes, outputs=["y"]))
    running = caller.occupy_the_lane()
    requests = (caller.run_request(network, zeros(rows, 8, name="x")) for rows in (1, 2, 3))
    first, *others = map(caller.service.RunNetwork.future, requests)
    eventually(lambda: caller.count("queued") == 3)
    for call in others:
        call.cancel()
    eventually(lambda: caller.count("queued") == 1)
    running.cancel()
    assert first.result().outputs[0].data == bytes(32)


def test_a_model_tells_a_full_queue_from_a_queue_timeout(start, tmp_path):
    # Its output is too large for it to start beside the run that has the lane.
    nodes, shape = [node("Expand", ["x", "shape"], ["y"])], np.array([2048, 2048])
    model = model_bytes(nodes, {"x": [1, 1]}, {"y": [2048, 2048]}, shape=shape)
    add_model(tmp_path / "models", "m", "", model)
    flags = "--threads=1", "--memory-limit=48MiB", f"--model-repository={tmp_path / 'models'}"
    for flag, value in ("--max-queue", 0), ("--queue-timeout", 0.01):
        server = start(*flags, f"{flag}={value}")
        running = Caller(server).occupy_the_lane()
        with ThreadPoolExecutor() as pool:
            for reply in pool.map(server.rest, ["/v2/models/m/infer"] * 3, [ONE_BY_ONE] * 3):
                assert (reply.status, flag in reply.json()["error"]) == (503, True)
        running.cancel()


def test_many_sessions_give_a_client_no_more_memory(start):
    server = start("--memory-limit=100MiB")
    hog, other = Caller(server), Caller(server)
    for _ in range(11):
        hog.keep(8 * MIB)
        hog.new_session()
    assert refusal(lambda: hog.keep(8 * MIB)).reason == "QUOTA_EXCEEDED"
    assert refusal(lambda: hog.op("ReLU", zeros(2 * MIB))).reason == "QUOTA_EXCEEDED"
    held = m.Tensor(id=other.keep(4 * MIB).id)
    assert other.op("Add", held, held).outputs[0].data == bytes(4 * MIB)


def test_a_lone_clients_large_model_loads(start):
    """It is in memory twice while it is imported, and twice again once it is packed."""
    weights = np.ones((2560, 4096), np.float32)  # 40 MiB
    model = model_bytes(
        [node("MatMul", ["x", "w"], ["y"])], {"x": [1, 2560]}, {"y": [1, 4096]}, w=weights
    )
    with opserve.Client(start("--memory-limit=100MiB").grpc) as client:
        y = client.load_onnx(model)(np.ones((1, 2560), np.float32))
        assert np.array_equal(y, np.full((1, 4096), 2560))


HOLDER = """
import sys, opserve
held = opserve.Client(sys.argv[1]).tensor(opserve.Init("zero", (64 << 20,), "uint8"))
print(flush=True)
sys.stdin.read()
"""


def test_a_killed_clients_tensors_are_freed_when_its_lease_ends(start):
    server = start("--session-lease=3")
    command = [sys.executable, "-c", HOLDER, server.grpc]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        with opserve.Client(server.grpc) as other:
            assert other.ops.ReLU([-1.0, 2.0]).numpy().tolist() == [0, 2]
        watcher = Caller(server)
        assert watcher.used_bytes() == watcher.count("resident_bytes") == 64 * MIB
        holder.kill()
    eventually(lambda: watcher.used_bytes() == 0)
    assert watcher.count("resident_bytes") == 0
