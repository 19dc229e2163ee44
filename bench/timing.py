"""Times contestants in turns, so that a disturbance falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

ROUNDS = 5
# Long enough for the threads of the last contestant to stop spinning.
SETTLE_SECONDS = 0.25


@dataclass
class Timing:
    min_ms: float
    median_ms: float

    @staticmethod
    def of(samples_ms: list[float]) -> "Timing":
        return Timing(min(samples_ms), statistics.median(samples_ms))

    @staticmethod
    def over(turns: Iterable["Timing"]) -> "Timing":
        minima, medians = zip(*((turn.min_ms, turn.median_ms) for turn in turns), strict=True)
        return Timing(min(minima), statistics.median(medians))


# Warms up, and then times its work for about that many seconds.
Contestant = Callable[[float], Timing]


def race(contestants: dict[str, Contestant], seconds: float, threads: int) -> dict[str, Timing]:
    turns: dict[str, list[Timing]] = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, contestant in contestants.items():
            if threads > 1:
                time.sleep(SETTLE_SECONDS)
            turns[name].append(contestant(seconds / ROUNDS))
    return {name: Timing.over(timings) for name, timings in turns.items()}
