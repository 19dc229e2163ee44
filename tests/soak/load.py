"""Runs the clients: a process for each kind, and a thread for each client."""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from . import troublemakers, workers
from .caller import Caller, Target
from .expected import SWAPPED

# A server may give these to a good request when it is full. Any other error is a fault.
_OVERLOAD = {
    "OUT_OF_MEMORY",
    "QUOTA_EXCEEDED",
    "QUEUE_FULL",
    "QUEUE_TIMEOUT",
    "HTTP 429",
    "HTTP 503",
}
_MOST_FAULTS_PER_CLIENT = 3


@dataclass(frozen=True)
class Kind:
    work: Callable[[Caller], Iterator[str]]
    clients: int
    # The mean pause after an answer. Without it, Python would take the processors from the server.
    pause_seconds: float

    @property
    def name(self) -> str:
        return self.work.__name__.replace("_", " ")


KINDS = [
    Kind(workers.eager_chains, 10, 0.1),
    Kind(workers.pipelined_chains, 4, 0.2),
    Kind(workers.changing_shapes, 8, 0.1),
    Kind(workers.grpc_inferences, 10, 0.03),
    Kind(workers.rest_inferences, 8, 0.03),
    Kind(workers.reloads, len(SWAPPED), 0.2),
    Kind(workers.saves, 2, 0.5),
    Kind(workers.large_tensors, 4, 0.5),
    Kind(troublemakers.cancellations, 4, 0.1),
    Kind(troublemakers.killed_processes, 4, 1),
    Kind(troublemakers.hang_ups, 2, 0.1),
    Kind(troublemakers.malformed_grpc, 2, 0.03),
    Kind(troublemakers.malformed_rest, 2, 0.03),
    Kind(troublemakers.wrong_tokens, 2, 0.03),
]


@dataclass
class Tally:
    """What happened to one client."""

    kind: str
    # Each was what the client had to get: a right answer, or the refusal of a bad request.
    outcomes: Counter[str] = field(default_factory=Counter)
    # When each came, by the monotonic clock.
    times: list[float] = field(default_factory=list)
    overloads: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


def _described(failure: Exception, reason: str) -> str:
    frames = traceback.extract_tb(failure.__traceback__)
    ours = [Path(f"{frame.filename}:{frame.lineno}") for frame in frames]
    places = ", ".join(place.name for place in ours if place.parent == Path(__file__).parent)
    return f"{reason or type(failure).__name__} at {places}: {str(failure)[:1000]}"


def run_client(
    kind: Kind, target: Target, number: int, seed: int, goes_on: Callable[[Tally], bool]
) -> Tally:
    """Repeats the kind's work, and asks `goes_on` after each outcome."""
    tally = Tally(kind.name)
    random = np.random.default_rng([seed, *kind.name.encode(), number])
    while goes_on(tally) and len(tally.faults) < _MOST_FAULTS_PER_CLIENT:
        with closing(Caller(target, number, random)) as caller:
            try:
                for outcome in kind.work(caller):
                    tally.outcomes[outcome] += 1
                    tally.times.append(time.monotonic())
                    if not goes_on(tally):
                        break
                    time.sleep(random.uniform(0, 2 * kind.pause_seconds))
            except Exception as failure:
                if (reason := caller.reason_of(failure)) in _OVERLOAD:
                    tally.overloads[reason] += 1
                else:
                    tally.faults.append(_described(failure, reason))
                time.sleep(kind.pause_seconds)
    return tally


def _run_kind(kind: Kind, target: Target, seed: int, end: float) -> list[Tally]:
    def run(number: int) -> Tally:
        return run_client(kind, target, number, seed, lambda _: time.monotonic() < end)

    with ThreadPoolExecutor(kind.clients) as pool:
        return list(pool.map(run, range(kind.clients)))


def run_clients(target: Target, seed: int, end: float) -> list[Tally]:
    """Runs all until the monotonic clock shows `end`."""
    with ProcessPoolExecutor(len(KINDS), troublemakers.processes()) as pool:
        runs = [pool.submit(_run_kind, kind, target, seed, end) for kind in KINDS]
        return [tally for run in runs for tally in run.result()]
