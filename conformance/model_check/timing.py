"""Times opserve and ONNX Runtime in turns, on inputs of sizes that neither has seen."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from .agreement import Failure
from .catalog import Variant
from .runtimes import Arrays, Peer, Server

PAUSE = 0.005  # Seconds, for the last turn's threads to stop spinning.


def shapes(inputs: Arrays) -> tuple[tuple[int, ...], ...]:
    return tuple(x.shape for x in inputs.values())


def race(server: Server, variant: Variant, threads: int, count: int | None) -> tuple[bool, str]:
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
    for i, inputs in enumerate(fresh):
        turns = [(ours, network.run), (theirs, peer.run)]
        for total, run in turns[:: -1 if i % 2 else 1]:
            total += measure(partial(run, inputs))
    speed, cpu_speed = theirs / ours
    report = f"{ours[0]:8.1f} ms against {theirs[0]:8.1f} ms: {speed:.2f} times as fast"
    return speed >= 1, f"{report} ({cpu_speed:.2f} by CPU time), over {len(fresh)} sizes"
