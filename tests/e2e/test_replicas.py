"""The Python client and the CLI against several real servers."""

import contextlib
import json
import os
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.support.models import add_model, model_bytes, node
from tests.support.server import eventually, reserved_port

import opserve


def ask(replicas, value=0):
    """The amount that the replica which answers adds."""
    y = replicas.infer("add", {"x": np.float32([[0, value]])})["y"]
    assert y[0, 1] - y[0, 0] == value
    return int(y[0, 0])


def test_two_servers_share_a_hundred_inferences(start, repository):
    servers = [start(repository(number)) for number in range(2)]
    with reserved_port() as down:
        addresses = [f"127.0.0.1:{down}", *(server.grpc for server in servers)]
        with opserve.Replicas(addresses) as replicas:
            counts = Counter(ask(replicas, value) for value in range(100))
            assert counts[0] >= 30 and counts[1] >= 30
            with replicas.connect() as first, replicas.connect() as second:
                assert {first.address, second.address} == set(addresses[1:])
            with pytest.raises(opserve.NotFoundError):
                replicas.infer("absent", {})


@pytest.mark.parametrize("delay", [0, 0.3], ids=["quick", "slower_than_a_call_waits"])
def test_a_name_is_followed_as_its_addresses_change(start, repository, monkeypatch, delay):
    first = start(repository(0))
    port = first.grpc.partition(":")[2]
    start(repository(1), "--address=127.0.0.2", f"--grpc-port={port}")
    ips, real = ["127.0.0.1"], socket.getaddrinfo

    def resolve(host, port, **options):
        assert host == "localhost"
        time.sleep(delay)
        return [found for ip in ips for found in real(ip, port, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr("opserve._balancer._LOOK_UP_INTERVAL", 0)
    with opserve.Replicas(f"localhost:{port}") as replicas, replicas.connect() as client:
        x = client.tensor(7)
        assert {ask(replicas) for _ in range(4)} == {0}
        ips[:] = ["127.0.0.2"]
        eventually(lambda: {ask(replicas) for _ in range(4)} == {1})
        assert int(x) == 7
        ips.clear()
        assert {ask(replicas) for _ in range(4)} == {1}


def test_tcp_gives_up_on_a_replica_that_acknowledges_nothing(start, repository):
    server = start(repository(0))
    timeouts = []
    with opserve.Replicas(server.grpc) as replicas:
        ask(replicas)
        for name in os.listdir("/proc/self/fd"):
            with (
                contextlib.suppress(OSError),
                socket.fromfd(int(name), socket.AF_INET6, socket.SOCK_STREAM) as own,
            ):
                if server.grpc.endswith(f":{own.getpeername()[1]}"):
                    timeouts.append(own.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT))
    assert timeouts == [20_000]


def test_no_inference_fails_while_they_restart_in_turn(start, repository):
    with reserved_port() as first, reserved_port() as second:
        flags = [(repository(n), f"--grpc-port={port}") for n, port in enumerate([first, second])]
        servers = [start(*own) for own in flags]
        replicas = opserve.Replicas([server.grpc for server in servers])
        answered, done = set(), threading.Event()

        def call():
            for value in range(100_000):
                answered.add(ask(replicas, value))
                if done.wait(0.005):
                    return

        with replicas, ThreadPoolExecutor(2) as pool:
            callers = [pool.submit(call) for _ in range(2)]
            try:
                for how, number in [(signal.SIGTERM, 0), (signal.SIGKILL, 1)]:
                    servers[number].stop(how)
                    servers[number] = start(*flags[number])
                    answered.clear()
                    eventually(lambda: answered == {0, 1} or any(x.done() for x in callers))
            finally:
                done.set()
            for caller in callers:
                caller.result()


def test_a_short_connection_age_loses_no_call_and_no_handle(start, repository):
    addresses = [start(repository(n), "--max-connection-age=1").grpc for n in range(2)]
    with (
        opserve.Replicas(addresses, max_attempts=1) as replicas,
        opserve.Client(",".join(addresses)) as client,
    ):
        total, count, end = client.tensor(0), 0, time.monotonic() + 3
        while time.monotonic() < end:
            total, count = total + 1, count + 1
            ask(replicas, count)
            time.sleep(0.01)
        assert int(total) == count


def test_a_handle_from_before_a_restart_says_so(start):
    with reserved_port() as port:
        server = start(f"--grpc-port={port}")
        with opserve.Client(server.grpc, max_attempts=60) as client:
            old = client.tensor(1)
            server.kill()
            start(f"--grpc-port={port}")
            with pytest.raises(opserve.NotFoundError, match="restarted") as caught:
                old.numpy()
            assert caught.value.reason == "SESSION_EXPIRED"


def test_inference_keeps_each_dtype(start, tmp_path):
    onnx_types = {"bool": 9, "int8": 3, "uint16": 4, "int64": 7, "float16": 10, "float64": 11}
    for name, number in onnx_types.items():
        model = model_bytes([node("Identity", ["x"], ["y"])], {"x": ["n"]}, {"y": ["n"]}, number)
        add_model(tmp_path / "models", name, None, model)
    with opserve.Replicas(start(f"--model-repository={tmp_path / 'models'}").grpc) as replicas:
        for name in onnx_types:
            for x in [np.array([3, 0, 0, 0, 1], name)[::2], np.array([], name)]:
                np.testing.assert_array_equal(replicas.infer(name, {"x": x})["y"], x, strict=True)


def test_sixteen_threads_share_one_client(start):
    with opserve.Client(start().grpc) as client, ThreadPoolExecutor(16) as pool:
        half = client.tensor(0.5)

        def work(first):
            return [float(half + float(value)) for value in range(first, first + 200)]

        results = pool.map(work, range(0, 3200, 200))
        assert [value for result in results for value in result] == [n + 0.5 for n in range(3200)]


def test_jobs_spread_a_suite_and_keep_its_order(start, cli, workload):
    servers = [start(), start()]
    files = [workload(f"{n:02}", x=n, y=1 if n == 7 else -n) for n in range(40)]
    addresses = ",".join(server.grpc for server in servers)
    done = cli("test", files[0].parent, "--jobs=4", "--json", "--server", addresses)
    results = [(one["file"], one["passed"]) for one in json.loads(done.stdout)["results"]]
    assert (done.returncode, results) == (1, [(str(x), x.stem != "07") for x in files])
    for server in servers:
        counters = json.loads(cli("info", "--json", "--server", server.grpc).stdout)["counters"]
        assert counters["plans_compiled"] > 0 and counters["sessions"] == 1


def test_health_says_which_replicas_are_ready(start, cli):
    with reserved_port() as port:
        down, up = f"127.0.0.1:{port}", start("--drain-delay=600")
        done = cli("health", "--json", "--server", f"{down},{up.grpc}")
        assert done.returncode == 0
        assert [one["ready"] for one in json.loads(done.stdout)["replicas"]] == [False, True]
        assert cli("health", "--server", down).returncode == 3
    up.process.terminate()
    assert "starting or stopping" in eventually(
        lambda: (done := cli("health", "--server", up.grpc)).returncode == 3 and done.stdout
    )
    up.kill()
    assert cli("health").returncode == 2
