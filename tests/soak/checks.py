"""What is measured of the server, and what a run must show. Each check yields its failures."""

import os
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tests.support.process import proc_figure

from .load import KINDS, Role, Tally

# How far the last half of a run may lie above the first.
TOLERANCE = 0.1
# What a container of 2 GiB leaves for the program, its threads and its caches.
UNCOUNTED_MIB = 256
# What an idle server may keep beyond its cached plans: stacks, and holes in its heap.
IDLE_MIB = 64
GAUGES = ("memory_mib", "threads", "descriptors")


@dataclass(frozen=True)
class Sample:
    time: float
    memory_mib: float
    threads: int
    descriptors: int


def sample(pid: int) -> Sample:
    """As the kernel sees the process. Memory is what is resident or swapped out."""
    resident = sum(proc_figure(pid, name) for name in ("VmRSS", "VmSwap"))
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return Sample(time.monotonic(), resident / 2**20, proc_figure(pid, "Threads"), descriptors)


@dataclass(frozen=True)
class Period:
    start: float
    end: float

    def values(self, samples: Sequence[Sample], gauge: str) -> list[float]:
        return [getattr(s, gauge) for s in samples if self.start <= s.time < self.end]


def faults(tallies: Sequence[Tally]) -> Iterator[str]:
    for tally in tallies:
        yield from (f"a client of {tally.kind}: {fault}" for fault in tally.faults)


def lost_calls(tallies: Sequence[Tally]) -> Iterator[str]:
    lost = Counter((t.kind, reason) for t in tallies for reason in t.lost.elements())
    for (kind, reason), count in lost.items():
        yield f"the clients of {kind} lost {count} calls to {reason}"


def overshoot(peak: float, limit_mib: float) -> Iterator[str]:
    if peak > limit_mib + UNCOUNTED_MIB:
        yield f"the resident set peaked at {peak:.0f} MiB, under limits of {limit_mib:.0f} MiB"


def stalls(tallies: Sequence[Tally], periods: Sequence[Period]) -> Iterator[str]:
    # Their large messages share one quota, so a round of all of them takes most of a period.
    greedy = {kind.name for kind in KINDS if kind.role == Role.GREEDY}
    for tally in tallies:
        later = periods[1:] if tally.kind in greedy else periods
        for number, (period, last) in enumerate(zip(periods, later, strict=False), 1):
            if not any(period.start <= moment < last.end for moment in tally.times):
                yield f"a client of {tally.kind} made no progress in period {number}"
                break


def never_served(tallies: Sequence[Tally]) -> Iterator[str]:
    """Refusals alone would leave a kind of request untested."""
    served = {tally.kind for tally in tallies if tally.outcomes}
    for kind in sorted({tally.kind for tally in tallies} - served):
        yield f"the clients of {kind} were never served"


def growth(samples: Sequence[Sample], periods: Sequence[Period]) -> Iterator[str]:
    # Clients fill the memory at random, which moves one period's median by a tenth.
    half = len(periods) // 2
    halves = (
        Period(periods[0].start, periods[half].start),
        Period(periods[-half].start, periods[-1].end),
    )
    for gauge in GAUGES:
        first, last = (period.values(samples, gauge) for period in halves)
        # Threads come and go with the calls, and gRPC's pool grows for as long as it falls behind.
        level = max(first) if gauge == "threads" else statistics.median(first)
        if statistics.median(last) > level * (1 + TOLERANCE):
            yield f"{gauge} grew from {level:.0f} to {statistics.median(last):.0f}"


def leftovers(before: Mapping[str, float], after: Mapping[str, float]) -> Iterator[str]:
    for name, amount in after.items():
        if amount > before[name]:
            yield f"{name} is {amount:.0f} with no client left, and was {before[name]:.0f}"
