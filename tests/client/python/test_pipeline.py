"""Ops that do not wait."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.support.slow_link import SlowLink

import opserve
from opserve import Client, Init, InvalidArgumentError, PrivateServer, ops, vmap

X = np.float32([[1, -2, 3], [-4, 5, 6]])
MEBIBYTE = Init("one", (1 << 18,))


@pytest.fixture(scope="module")
def server():
    with PrivateServer("--session-quota", "4MiB") as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@contextmanager
def stopped(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        os.waitpid(server.pid, os.WUNTRACED)
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def overdraw(x):
    """Leaves nothing of the op that passes the quota."""
    return [-x for _ in range(4)][:2]


def test_a_hundred_ops_run_before_any_reply_and_reading_takes_one_call(
    server, client, requests, eventually
):
    def step(x):
        return ops.ReLU(x.reshape(3, 2)[::1, :5] * 1).reshape(2, 3)

    with closing(SlowLink(server.address)) as link, Client(link.address) as remote:
        x = step(remote.tensor(X))
        eventually(lambda: client.info().counters["resident_tensors"] == 1)
        remote.synchronize()
        link.passes_replies.clear()
        requests.clear()
        kept = [x := step(x) for _ in range(20)]
        assert requests == []
        assert (x.shape, x.dtype) == ((2, 3), "float32")
        eventually(lambda: client.info().counters["resident_tensors"] == len(kept))
        link.passes_replies.set()
        requests.clear()
        assert_array_equal(x, np.maximum(X, 0))
        assert requests == ["GetTensor"]


def test_a_gradient_and_a_vmap_do_not_wait_either(server, client):
    step = vmap(opserve.grad(lambda x: ops.ReduceSum(x * x)))
    x = client.tensor(X)
    step(x)
    with stopped(server), opserve.options(timeout=30):
        y = step(x)
    assert_array_equal(y, 2 * X)


@pytest.mark.parametrize(
    ("call", "good", "bad", "reason"),
    [
        (lambda x, a: x + np.ones(a, "float32"), 3, 2, "SHAPE_MISMATCH"),
        (lambda x, a: ops.Softmax(x, axis=a), 1, 2, "INVALID_ATTRIBUTE"),
        (lambda x, a: ops.Softmax(x, axis=a), 1, True, "INVALID_ATTRIBUTE"),
        (lambda x, a: ops.onnx.Reshape(x, [a]), 6, 5, "SHAPE_MISMATCH"),
        (lambda x, a: ops.onnx.Reshape(x, x.client.tensor([a])), 6, 5, "SHAPE_MISMATCH"),
        (lambda x, a: x + Init(a, (3,)), "one", "two", "INVALID_ATTRIBUTE"),
        (lambda x, a: ops.Gather(x, [a]), 1, 2, "INDEX_OUT_OF_RANGE"),
        (lambda x, a: ops.onnx.Gather(x, x.client.tensor([a])), 1, 2, "INDEX_OUT_OF_RANGE"),
        (lambda x, a: ops.onnx.GatherElements(x, [[a]]), 1, 2, "INDEX_OUT_OF_RANGE"),
        (lambda x, a: ops.onnx.GatherND(x, [[a]]), 1, 2, "INDEX_OUT_OF_RANGE"),
        (lambda x, a: ops.onnx.ScatterElements(x, [[a]], [[0]]), 1, 2, "INDEX_OUT_OF_RANGE"),
        (lambda x, a: ops.onnx.ScatterND(x, [[a, 0]], [0]), 1, 2, "INDEX_OUT_OF_RANGE"),
        (
            lambda x, a: ops.onnx.RoiAlign(x[None, None], [[0, 0, 1, 1]], [a], sampling_ratio=1),
            0,
            1,
            "INDEX_OUT_OF_RANGE",
        ),
        (
            lambda x, a: vmap(vmap(ops.Gather, (0, None)), (0, None))(x[None], a),
            2,
            3,
            "INDEX_OUT_OF_RANGE",
        ),
        (lambda x, a: ops.Vjp(x, np.int64([a]), X[:1], op="Gather"), 1, 2, "INDEX_OUT_OF_RANGE"),
    ],
)
def test_an_error_comes_from_its_own_line_and_only_there(client, call, good, bad, reason):
    x = client.tensor(X)
    for _ in range(2):
        call(x, good)
        with pytest.raises(InvalidArgumentError) as caught:
            call(x, bad)
        assert caught.value.reason == reason and "earlier" not in str(caught.value)
    client.synchronize()


def test_a_shape_that_depends_on_values_follows_them(client):
    for values in [[1, 0, 0], [1, 1, 0], [1, 0, 0]]:
        assert client.ops.onnx.NonZero(values).shape == (1, sum(values))
        assert ops.onnx.NonZero(client.tensor(values)).shape == (1, sum(values))


def test_equal_numbers_of_different_kinds_are_not_confused(client):
    x = client.tensor([1], "int32")
    assert [(x * a).dtype for a in (1, 1.0, 1, 1.0)] == ["int32", "float32"] * 2
    one = client.tensor(1.0)
    assert [np.signbit((one * zero).item()) for zero in (0.0, -0.0, 0.0)] == [False, True, False]


def test_an_array_may_change_once_the_call_has_returned(server, client):
    x, addend = client.tensor(X), np.ones(3, np.float32)
    x + addend
    with stopped(server):
        y = x + addend
        addend[:] = 9
    assert_array_equal(y, X + 1)


def test_stats_are_those_of_each_run(client):
    x = client.tensor(X)
    with opserve.options(backend="reference"):
        _, second = -x, -x
    third, _ = -x, -x
    client.close()
    assert (second.stats.backend, second.stats.plan_cached) == ("reference", True)
    assert third.stats.backend != "reference" and x.stats is None


def test_a_shortage_surfaces_once_at_the_next_wait_and_names_its_op(client):
    x, other = client.tensor(Init("one", (200_000,))), client.tensor(7)
    _ = [-x for _ in range(5)][:2]
    with pytest.raises(opserve.ResourceExhaustedError, match="Neg.*earlier call") as caught:
        other.numpy()
    assert (caught.value.reason, caught.value.op) == ("QUOTA_EXCEEDED", "Neg")
    assert int(other) == 7


def test_what_follows_from_a_failed_op_fails_with_its_error(client):
    x = client.tensor(MEBIBYTE)
    x * 2
    kept = [-x for _ in range(3)]
    with pytest.raises(opserve.ResourceExhaustedError):
        kept.append(-x)
        kept.append(kept[-1] * 2)
        client.synchronize()
    failed = kept[-1]
    del kept
    for use in [failed.numpy, lambda: failed.stats, lambda: -failed, lambda: abs(failed)]:
        with pytest.raises(opserve.ResourceExhaustedError) as caught:
            use()
        assert caught.value.op == "Neg"
    assert float((-x)[0]) == -1


def test_a_shortage_is_told_to_the_thread_that_caused_it(client):
    x = client.tensor(MEBIBYTE)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(overdraw, x).result()
        client.synchronize()
        assert pool.submit(client.synchronize).exception().reason == "QUOTA_EXCEEDED"
        pool.submit(overdraw, x).result()
    with pytest.raises(opserve.ResourceExhaustedError):  # That thread is gone.
        client.synchronize()


@pytest.mark.parametrize(("size", "most"), [(1, 1024), (1 << 18, 32)])
def test_a_caller_runs_only_so_far_ahead(server, client, size, most):
    x, addend = client.tensor(0.0), np.ones(size, np.float32)
    x, count = x + addend, 0
    x = x + addend
    client.synchronize()
    with stopped(server), pytest.raises(opserve.DeadlineExceededError):
        while count <= most:
            with opserve.options(timeout=0.5):
                x = x + addend
            count += 1
    assert most // 2 < count <= most
    assert float(x[0]) == count + 2


def test_a_wait_may_time_out_or_be_interrupted(server, client):
    x = client.tensor(3) + 1
    with stopped(server):
        y = x + 1
        with pytest.raises(opserve.DeadlineExceededError), opserve.options(timeout=0.05):
            y.numpy()
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            y.numpy()
        signal.signal(signal.SIGALRM, previous)
    assert int(y + 1) == 6


def test_a_dead_server_fails_the_ops_in_flight():
    with PrivateServer() as server, Client(server.address, max_attempts=2) as client:
        x = client.tensor(3) + 1
        x = x + 1
        client.synchronize()
        with stopped(server):
            y = x + 1
            os.kill(server.pid, signal.SIGKILL)
        for use in [y.numpy, y.numpy, lambda: int(x + 1)]:
            with pytest.raises(opserve.UnavailableError, match=server.address):
                use()


def test_an_idle_stream_ends_and_the_next_op_opens_another(client, monkeypatch, eventually):
    monkeypatch.setattr("opserve._pipeline._STREAM_SECONDS", 0.002)
    x = client.tensor(0)
    for step in range(300):
        x = x + 1
        time.sleep(step % 4 / 1000)
    assert int(x) == 300
    eventually(lambda: client._session.pipeline._stream is None)


def test_closing_leaves_no_thread(server, eventually):
    before = set(threading.enumerate())
    with Client(server.address) as client:
        x = client.tensor(0) + 1
        x = x + 1
    eventually(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(opserve.FailedPreconditionError, match="closed"):
        x + 1


def test_a_fork_leaves_the_parents_ops_alone(server):
    program = """
import os, sys, opserve
x = opserve.Client(sys.argv[1]).tensor(0)
for _ in range(50):
    x = x + 1
if os.fork() == 0:
    try:
        x + 1
    except opserve.FailedPreconditionError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
print(int(x + 1))
x = x + 1
"""
    output = subprocess.check_output([sys.executable, "-c", program, server.address], text=True)
    assert "does not survive a fork" in output and output.endswith("51\n")
