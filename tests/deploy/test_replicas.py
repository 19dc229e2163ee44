"""Three real servers behind HAProxy, with the configuration that ships."""

import itertools
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import opserve
import pytest
import tritonclient.grpc as triton

from tests.deploy.tree import ALL_PASSED, ROOT, TREE, WORKLOADS, run
from tests.support.models import add_model, plus
from tests.support.server import HOST, eventually, exchange, reserved_port

# Each request waits for its batch, so some are always under way and the load costs little.
CONFIG = "max_batch_size: 64 dynamic_batching { max_queue_delay_microseconds: 50000 }"
MAX_CALLS = 20_000


class Pool:
    def __init__(self, start, stack, folder):
        add_model(folder / "models", "plus", CONFIG, plus(1))
        self._start = start
        self._flags = [f"--model-repository={folder}/models", "--threads=1", "--drain-delay=3"]
        self._ports = [
            {name: stack.enter_context(reserved_port()) for name in ("grpc", "http", "metrics")}
            for _ in range(3)
        ]
        self.servers = [self._start_replica(index) for index in range(3)]
        stack.callback(lambda: [server.kill() for server in self.servers])

        config = (ROOT / "deploy/haproxy.cfg").read_text()
        for number, ports in enumerate(self._ports, 1):
            for name, usual in (("grpc", 8001), ("http", 8000)):
                here = rf"{HOST}:{ports[name]}\g<1>{ports['metrics']}"
                config = re.sub(rf"replica{number}:{usual}(.*)8002", here, config)
        self.grpc, self.http = (f"{HOST}:{stack.enter_context(reserved_port())}" for _ in range(2))
        config = config.replace("bind :8001", f"bind {self.grpc}")
        config = config.replace("bind :8000", f"bind {self.http}")
        assert config.count(f" {HOST}:") == len(re.findall(r"^ +(bind|server) ", config, re.M))
        (folder / "haproxy.cfg").write_text(config)
        proxy = stack.enter_context(
            subprocess.Popen(["haproxy", "-db", "-f", folder / "haproxy.cfg"])
        )
        stack.callback(proxy.kill)
        eventually(lambda: proxy.poll() is not None or self._answers())
        assert proxy.poll() is None

    def _start_replica(self, index):
        ports = (f"--{name}-port={port}" for name, port in self._ports[index].items())
        return self._start(*self._flags, *ports)

    def _answers(self):
        try:
            return exchange(self.http, "/v2/health/ready").status == 200
        except ConnectionError:
            return False

    def restart(self, index):
        assert self.servers[index].stop() == 0
        self.servers[index] = self._start_replica(index)


@pytest.fixture
def pool(start, tmp_path):
    with ExitStack() as stack:
        yield Pool(start, stack, tmp_path)


def count(server, metric):
    return sum(map(float, re.findall(rf"^{metric}\b.* (\S+)$", server.scrape(), re.M)))


def rest_caller(pool, stack):
    def call(x):
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
        reply = exchange(pool.http, "/v2/models/plus/infer", {"inputs": [tensor]})
        assert reply.status == 200, reply.body
        return [reply.json()["outputs"][0]["data"]]

    return call


def triton_caller(pool, stack):
    client = stack.enter_context(triton.InferenceServerClient(pool.grpc))

    def call(x):
        tensor = triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
        return client.infer("plus", [tensor]).as_numpy("y")

    return call


def opserve_caller(pool, stack):
    replicas = stack.enter_context(opserve.Replicas(pool.grpc))
    return lambda x: replicas.infer("plus", {"x": x})["y"]


def test_restarting_each_replica_in_turn_under_load_fails_no_inference(pool):
    """The first two kinds of caller never retry, so they would show any failure."""
    finished = threading.Event()
    numbers = itertools.count()

    def load(call):
        for calls in range(MAX_CALLS):
            if finished.is_set():
                return calls
            x = np.array([[next(numbers), 0]], np.float32)
            np.testing.assert_array_equal(call(x), x + 1)
        raise AssertionError("the load ran out before the restarts ended")

    with ExitStack() as stack, ThreadPoolExecutor(9) as threads:
        kinds = [rest_caller, triton_caller, opserve_caller] * 3
        callers = [threads.submit(load, kind(pool, stack)) for kind in kinds]

        def wait_until_loaded(server):
            eventually(
                lambda: (
                    count(server, "nv_inference_request_success") >= 30
                    or any(caller.done() for caller in callers)
                )
            )

        try:
            for index in range(3):
                wait_until_loaded(pool.servers[index])
                pool.restart(index)
                wait_until_loaded(pool.servers[index])
        finally:
            finished.set()
        assert all(caller.result() > 0 for caller in callers)


def test_a_session_stays_on_its_replica_while_another_restarts(pool):
    with opserve.Client(pool.grpc) as client:
        x = client.tensor(np.array([-1, 2], np.float32))
        holds = [count(server, "opserve_resident_bytes") > 0 for server in pool.servers]
        assert sorted(holds) == [False, False, True]

        pool.restart(holds.index(False))

        for _ in range(10):
            assert opserve.ops.ReLU(x).numpy().tolist() == [0, 2]


@pytest.mark.parametrize("through_proxy", [True, False])
def test_jobs_spread_a_suite_over_the_replicas(pool, cli, through_proxy):
    address = pool.grpc if through_proxy else ",".join(server.grpc for server in pool.servers)

    result = cli("test", WORKLOADS, "--jobs=6", "--server", address)

    assert result.stdout.splitlines()[-1] == ALL_PASSED, result.stdout + result.stderr
    # A replica runs its model a few times to warm it up, so count only what sessions compile.
    assert all(count(server, "opserve_plans_compiled_total") > 10 for server in pool.servers)


def test_jobs_spread_a_suite_over_the_addresses_of_a_name(start, tmp_path):
    (tmp_path / "hosts").write_text("127.0.0.1 pool\n127.0.0.2 pool\n")
    own_names = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path / "hosts", "/etc/hosts"]
    with reserved_port() as port:
        servers = [start(f"--grpc-address=127.0.0.{n}", f"--grpc-port={port}") for n in (1, 2)]
        command = [TREE / "bin/opserve", "test", WORKLOADS, "--jobs=4", f"--server=pool:{port}"]

        assert run(*own_names, *command).splitlines()[-1] == ALL_PASSED

    assert all(count(server, "opserve_plans_compiled_total") > 10 for server in servers)
