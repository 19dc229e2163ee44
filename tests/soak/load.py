"""Runs the clients: a process for each kind, and a thread for each client."""

import functools
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

import numpy as np

from . import neighbours, troublemakers, workers
from .caller import Caller, Target
from .expected import SWAPPED

# A server may give these to a good request when it is full. Any other error is a fault.
_NO_MEMORY = {"OUT_OF_MEMORY", "QUOTA_EXCEEDED"}
_OVERLOAD = _NO_MEMORY | {
    "QUEUE_FULL",
    "QUEUE_TIMEOUT",
    "RESOURCE_EXHAUSTED",
    "HTTP 429",
    "HTTP 503",
}
_MOST_FAULTS_PER_CLIENT = 3
# Those who fill the memory all rest at the end of each cycle, so that a large reload can fit.
_CYCLE_SECONDS, _REST_SECONDS = 20, 6


class Role(Enum):
    """Each has tokens of its own, and its value is the part of the target's that they are."""

    # Some of these fill the memory, so they may be refused for that, but for nothing else.
    ORDINARY = (0, 8)
    # May be refused for any overload, and that counts as progress.
    GREEDY = (8, 9)
    # May never be refused.
    BYSTANDER = (9, 10)


TOKEN_COUNT = 10
_EXCUSED = {Role.ORDINARY: _NO_MEMORY, Role.GREEDY: _OVERLOAD, Role.BYSTANDER: set()}


@dataclass(frozen=True)
class Kind:
    work: Callable[[Caller], Iterator[str]]
    clients: int
    # The mean pause after an answer. Without it, Python would take the processors from the server.
    pause_seconds: float
    role: Role = Role.ORDINARY
    fills_memory: bool = False

    @property
    def name(self) -> str:
        return self.work.__name__.replace("_", " ")


KINDS = [
    Kind(workers.eager_chains, 8, 0.1),
    Kind(workers.pipelined_chains, 4, 0.2),
    Kind(workers.changing_shapes, 8, 0.1),
    Kind(workers.grpc_inferences, 8, 0.03),
    Kind(workers.sequences, 4, 0.05),
    Kind(workers.rest_inferences, 8, 0.03),
    Kind(workers.reloads, len(SWAPPED), 0.2),
    Kind(workers.saves, 2, 0.5),
    Kind(workers.large_tensors, 4, 0.5, fills_memory=True),
    Kind(troublemakers.cancellations, 4, 0.1),
    Kind(troublemakers.killed_processes, 4, 1),
    Kind(troublemakers.hang_ups, 2, 0.1),
    Kind(troublemakers.malformed_grpc, 2, 0.03),
    Kind(troublemakers.malformed_rest, 2, 0.03),
    Kind(troublemakers.wrong_tokens, 2, 0.03),
    Kind(neighbours.slow_links, 5, 0.5, Role.GREEDY),
    Kind(neighbours.stalled_streams, 3, 1, Role.GREEDY),
    Kind(neighbours.large_json, 3, 3, Role.GREEDY),
    Kind(neighbours.tight_reloads, 1, 2, Role.GREEDY),
    Kind(neighbours.bystanders, 2, 0.1, Role.BYSTANDER),
    Kind(neighbours.probes, 2, 0.05, Role.BYSTANDER),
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
    # Refusals for an overload that the client had no part in.
    lost: Counter[str] = field(default_factory=Counter)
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
    tally, target = Tally(kind.name), replace(target, tokens=target.tokens[slice(*kind.role.value)])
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
                reason = caller.reason_of(failure)
                if reason in _EXCUSED[kind.role]:
                    tally.overloads[reason] += 1
                    if kind.role is Role.GREEDY:
                        tally.times.append(time.monotonic())
                elif reason in _OVERLOAD:
                    tally.lost[reason] += 1
                else:
                    tally.faults.append(_described(failure, reason))
                time.sleep(kind.pause_seconds)
    return tally


def _seconds_of_rest_left() -> float:
    left = -time.monotonic() % _CYCLE_SECONDS
    return left if left <= _REST_SECONDS else 0


def _with_rests(kind: Kind) -> Kind:
    @functools.wraps(kind.work)
    def work(caller: Caller) -> Iterator[str]:
        time.sleep(_seconds_of_rest_left())
        for outcome in kind.work(caller):
            yield outcome
            if _seconds_of_rest_left():
                return

    return replace(kind, work=work)


def _run_kind(kind: Kind, target: Target, seed: int, end: float) -> list[Tally]:
    if kind.fills_memory:
        kind = _with_rests(kind)

    def run(number: int) -> Tally:
        return run_client(kind, target, number, seed, lambda _: time.monotonic() < end)

    with ThreadPoolExecutor(kind.clients) as pool:
        return list(pool.map(run, range(kind.clients)))


def run_clients(target: Target, seed: int, end: float) -> list[Tally]:
    """Runs all until the monotonic clock shows `end`."""
    with ProcessPoolExecutor(len(KINDS), troublemakers.processes()) as pool:
        runs = [pool.submit(_run_kind, kind, target, seed, end) for kind in KINDS]
        return [tally for run in runs for tally in run.result()]
