"""Times opserve and ONNX Runtime in turns, on inputs of sizes that neither has seen."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from opserve import Network

from .agreement import Failure
from .catalog import Variant
from .runtimes import Arrays, Peer, Server

PAUSE = 0.005  # Seconds, for the last turn's threads to stop spinning.


def shapes(inputs: Arrays) -> tuple[tuple[int, ...], ...]:
    return tuple(x.shape for x in inputs.values())


def call_of(network: Network, inputs: Arrays, resident: tuple[str, ...]) -> Callable[[], object]:
    """With `resident` inputs, which it uploads now, the call fetches only its first output."""
    if not resident:
        return partial(network.run, inputs)
    operands = {
        name: network.client.tensor(x) if name.startswith(resident) else x
        for name, x in inputs.items()
    }
    return lambda: network(**operands)[0].numpy()


def race(
    server: Server, variant: Variant, threads: int, count: int | None, resident: tuple[str, ...]
) -> tuple[bool, str]:
    """Whether opserve is at least as fast over the first `count` sizes, and a report."""
    assert variant.timed
    warm_up = variant.runs[0]
    fresh = [variant.timed.inputs(size) for size in variant.timed.sizes[:count]]
    if len({shapes(inputs) for inputs in (warm_up, *fresh)}) <= len(fresh):
        raise Failure("two inputs have the same sizes")
    network, peer = server.load(variant.path), Peer(variant.path, threads=threads)
    network.run(warm_up)
    peer.run(warm_up)

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time() + server.cpu_seconds()])

    def measure(run: Callable[[], object]) -> np.ndarray:
        """Its share of the mean wall and CPU times, in milliseconds."""
        time.sleep(PAUSE)
        start = clocks()
        run()
        return (clocks() - start) * 1e3 / len(fresh)

    ours, theirs = np.zeros(2), np.zeros(2)
    calls = [call_of(network, inputs, resident) for inputs in fresh]
    peers_calls: list[Callable[[], object]] = [partial(peer.run, inputs) for inputs in fresh]
    for i in range(len(fresh)):
        turns = [(ours, calls[i]), (theirs, peers_calls[i])]
        for total, run in turns[:: -1 if i % 2 else 1]:
            total += measure(run)
    speed, cpu_speed = theirs / ours
    report = f"{ours[0]:8.1f} ms against {theirs[0]:8.1f} ms: {speed:.2f} times as fast"
    return speed >= 1, f"{report} ({cpu_speed:.2f} by CPU time), over {len(fresh)} sizes"
