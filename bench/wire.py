"""Round trips on loopback, from `opserve bench` to opserved and to a Python server.

Also chains of eager ops, from the C++ client and from the Python one.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch
from figures import Figure
from files import write_onnx, write_workload
from measure import tolerance
from opserve import OpserveError, Programs, Server, free_loopback_port, started
from suite import SUITE
from workloads import Workload, depthwise

from tests.support.slow_link import SlowLink

ROUNDS = 3
MANY_CALLERS = 64
CHAINED_OPS, CHAINS = 100, 50
LINK_MS = 20
TEMPLATE = Path(__file__).with_name("depthwise_seed.json")
# As the other peers do, or every large request pays for page faults.
KEEP_FREED_MEMORY = ["MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**31 - 1}"]


@dataclass
class Trips:
    median_ms: float
    p99_ms: float
    per_second: float

    @staticmethod
    def of(server: Server, file: Path, callers: int, seconds: float) -> "Trips":
        # Half of the client's time goes to timing the compute alone.
        flags = ["--concurrency", str(callers), "--seconds", str(2 * seconds)]
        found = server.call("bench", file, *flags)
        trip = found["round_trip"]
        return Trips(trip["median_ms"], trip["p99_ms"], found["requests_per_second"])


@contextmanager
def python_server(cli: Path, model: Path, threads: int, style: str) -> Iterator[Server]:
    port = free_loopback_port()
    address, script = f"127.0.0.1:{port}", Path(__file__).with_name("wire_peer.py")
    command = [sys.executable, "-B", str(script), str(model), str(port), str(threads), style]
    with started(["env", *KEEP_FREED_MEMORY, *command], address) as pid:
        yield Server(cli, address, "cpu", pid)


def compare(
    label: str, work: Workload, latency_bar: float, ours: Server, threads: int, seconds: float
) -> list[Figure]:
    """Each server's best round counts, and the better of Python's two styles."""
    work.module.requires_grad_(False)
    want = work.module(*work.inputs)
    with TemporaryDirectory(prefix="opserve-bench-") as folder, ExitStack() as stack:
        model = write_onnx(work, Path(folder, "model.onnx"))
        file = write_workload(TEMPLATE, work, want, tolerance(want), Path(folder))
        servers = [ours] + [
            stack.enter_context(python_server(ours.cli, model, threads, style))
            for style in ("threads", "asyncio")
        ]
        for server in servers:
            server.check(file)

        def race(callers: int) -> tuple[list[Trips], list[Trips]]:
            """opserve's rounds, and Python's."""
            rounds = [
                [Trips.of(server, file, callers, seconds / ROUNDS) for server in servers]
                for _ in range(ROUNDS)
            ]
            return [turns[0] for turns in rounds], [t for turns in rounds for t in turns[1:]]

        ms, peer_ms = (min(t.median_ms for t in side) for side in race(1))
        crowded = race(MANY_CALLERS)
    rate, peer_rate = (max(t.per_second for t in side) for side in crowded)
    tail, peer_tail = (median(t.p99_ms / t.median_ms for t in side) for side in crowded)
    many = f"{label}, {MANY_CALLERS} callers"
    return [
        Figure(f"{label}, 1 caller: median ms", threads, ms, peer_ms, peer_ms / ms, latency_bar),
        Figure(f"{many}: requests a second", threads, rate, peer_rate, rate / peer_rate, 3),
        Figure(f"{many}: p99 over median", threads, tail, peer_tail, at_most=3),
    ]


def eager_chain_ms(server: Server) -> float:
    """From the upload of a tiny tensor to the download of the last op's result."""
    x = {"dtype": "float32", "shape": [4]}
    nodes = [
        {"op": "Add", "inputs": [f"v{i}", "v0"], "outputs": [f"v{i + 1}"]}
        for i in range(CHAINED_OPS)
    ]
    last = f"v{CHAINED_OPS}"
    case = {
        "inputs": {"v0": x | {"values": [0, 1, 2, 3]}},
        "expect": {last: x | {"values": [(CHAINED_OPS + 1) * i for i in range(4)]}},
    }
    network = {"inputs": [x | {"name": "v0"}], "nodes": nodes, "outputs": [last]}
    workload = {"modes": ["eager"], "network": network, "cases": [case] * CHAINS}
    with TemporaryDirectory(prefix="opserve-bench-") as folder:
        file = Path(folder, "chain.json")
        file.write_text(json.dumps(workload))
        seconds = [server.call("test", file)["results"][0]["seconds"] for _ in range(ROUNDS)]
    return float(min(seconds) / CHAINS * 1e3)


def python_chain_ms(address: str, chains: int) -> float:
    """The median, from the first op to the download of the last one's result."""
    # In a process of its own, since the benchmark has a module with the client's name.
    client = Path(__file__).parents[1] / "client/python"
    script = client / "examples/time_eager_ops.py"
    command = [sys.executable, "-B", str(script), address, str(CHAINED_OPS), str(chains)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(client)}, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise OpserveError(f"the Python client failed:\n{done.stderr}")
    return float(median(json.loads(done.stdout)))


def python_chains(server: Server, threads: int) -> Iterator[Figure]:
    ms = min(python_chain_ms(server.address, CHAINS) for _ in range(ROUNDS))
    name = f"{CHAINED_OPS} eager ops from Python"
    yield Figure(f"{name}: µs each", threads, ms * 1e3 / CHAINED_OPS, at_most=100)
    with closing(SlowLink(server.address, latency=LINK_MS / 1e3)) as link:
        ms = python_chain_ms(link.address, CHAINS // 2)
    name += f", {LINK_MS} ms link: ms, and trips"
    yield Figure(name, threads, ms, ratio=ms / LINK_MS, at_most=3)


def measure(programs: Programs, threads: int, seconds: float) -> Iterator[Figure]:
    torch.manual_seed(0)
    with programs.serve("cpu", threads, tcp=True) as server:
        tiny = depthwise((1, 2, 4, 4), (3, 3), stride=1, pad=0)
        latency, rate, _ = compare("tiny", tiny, 1.5, server, threads, seconds / 3)
        yield from (latency, rate)
        assert latency.value
        ms = eager_chain_ms(server)
        name = f"{CHAINED_OPS} chained eager ops: ms, and tiny round trips"
        yield Figure(name, threads, ms, ratio=ms / latency.value, at_most=10)
        yield from python_chains(server, threads)
        yield from compare("22 MB", SUITE["depthwise_seed"].build(), 1.3, server, threads, seconds)
