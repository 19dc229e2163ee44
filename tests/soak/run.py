"""Runs mixed and greedy clients on one server, checks every reply, and watches its resources."""

import argparse
import itertools
import secrets
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import opserve

from tests.support.process import peak_bytes
from tests.support.server import Server, serve

from . import checks, expected, figures
from .caller import Target
from .checks import Period, Sample
from .load import KINDS, TOKEN_COUNT, Tally, run_clients

_LEASE_SECONDS = 15
_TRIM_SECONDS = 70  # Cached blocks go back to the system within a minute.
_HOLDINGS = (
    "opserve_sessions",
    "opserve_resident_bytes",
    "opserve_queued_runs",
    "opserve_memory_used",
    "opserve_bytes_in_flight",
    "opserve_waiting_messages",
)


@contextmanager
def soaked_server(
    folder: Path, *flags: str, large_bytes: int = 128 << 20
) -> Iterator[tuple[Server, Target]]:
    repository, tokens = folder / "models", tuple(secrets.token_hex(16) for _ in range(TOKEN_COUNT))
    expected.fill(repository, large_bytes)
    (folder / "tokens").write_text("\n".join(tokens))
    with serve(
        *(
            "--memory-limit=1GiB",
            "--max-bytes-in-flight=256MiB",
            f"--session-lease={_LEASE_SECONDS}",
        ),
        *(f"--model-repository={repository}", "--model-control-mode=explicit", "--load-model=*"),
        *(f"--token-file={folder / 'tokens'}", *flags),
        log_file=folder / "opserved.log",
    ) as server:
        yield server, Target(server.grpc, server.http, repository, tokens, large_bytes)


def holdings(server: Server) -> dict[str, float]:
    """What the server must give back once its clients have gone."""
    descriptors = checks.sample(server.pid).descriptors
    lines = (line.split() for line in server.scrape().splitlines() if line.startswith(_HOLDINGS))
    return {"descriptors": descriptors} | {name: float(amount) for name, amount in lines}


def _limit_mib(target: Target) -> float:
    """Of all the memory that the server counts."""
    with opserve.Client(target.grpc, token=target.tokens[0]) as client:
        info = client.info()
    return float(info.backends[0].memory_limit_bytes + info.limits["max_bytes_in_flight"]) / 2**20


def _settle(server: Server, target: Target, before: dict[str, float]) -> list[str]:
    # A model keeps its weights packed for each kernel that its batch sizes have needed.
    token = {"authorization": f"Bearer {target.tokens[0]}"}
    for action in ("unload", "load"):
        assert server.rest(f"/v2/repository/models/dense/{action}", {}, token).status == 200
    deadline = time.monotonic() + 2 * _LEASE_SECONDS
    while (
        left := list(checks.leftovers(before, holdings(server)))
    ) and time.monotonic() < deadline:
        time.sleep(1)
    return left


def _watch(server: Server, periods: Sequence[Period]) -> list[Sample]:
    """Ends early if the server does."""
    samples: list[Sample] = []
    print("period" + "".join(f"{gauge:>24}" for gauge in checks.GAUGES), "(median, peak)")
    for number, period in enumerate(periods, 1):
        while time.monotonic() < period.end:
            if server.process.poll() is not None:
                return samples
            samples.append(checks.sample(server.pid))
            time.sleep(0.25)
        values = [period.values(samples, gauge) for gauge in checks.GAUGES]
        columns = (f"{statistics.median(v):17.0f}{max(v):7.0f}" for v in values)
        print(f"{number:6}{''.join(columns)}", flush=True)
    return samples


def _print_tallies(tallies: Sequence[Tally]) -> None:
    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{count} {name}" for name, count in counts.most_common())

    for kind in KINDS:
        own = [tally for tally in tallies if tally.kind == kind.name]
        print(f"{len(own):3} {kind.name:17}", listed(sum((t.outcomes for t in own), Counter())))
        if overloads := sum((t.overloads for t in own), Counter()):
            print(f"{'':21} and refused for overload: {listed(overloads)}")
    gaps = [(b - a, t.kind) for t in tallies for a, b in itertools.pairwise(t.times)]
    print("the longest wait was {:.0f} s, of {}".format(*max(gaps, default=(0, "no one"))))
    print(sum(len(tally.times) for tally in tallies), "outcomes were checked")


def soak(server: Server, target: Target, seconds: float, seed: int) -> list[str]:
    """Returns what failed. A period is a minute, or half of a run of under two."""
    before, start = holdings(server), time.monotonic()
    count = max(2, int(seconds // 60))
    length = seconds / count
    periods = [Period(start + i * length, start + (i + 1) * length) for i in range(count)]
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(_watch, server, periods)
        tallies = run_clients(target, seed, periods[-1].end)
    _print_tallies(tallies)
    if server.process.poll() is not None:
        return [f"the server ended with status {server.wait()}:\n{server.log()[-4000:]}"]
    return [
        *checks.faults(tallies),
        *checks.lost_calls(tallies),
        *checks.overshoot(peak_bytes(server.pid) / 2**20, _limit_mib(target)),
        *checks.stalls(tallies, periods),
        *checks.never_served(tallies),
        *checks.growth(watching.result(), periods),
        *_settle(server, target, before),
    ]


def kept_when_idle(server: Server, target: Target, before_mib: float) -> Iterator[str]:
    """The resident set with no client left, which no random load blurs."""
    with opserve.Client(target.grpc, token=target.tokens[0]) as client:
        plans_mib = client.info().counters["cached_plan_bytes"] / 2**20
    most, deadline = before_mib + plans_mib + checks.IDLE_MIB, time.monotonic() + _TRIM_SECONDS
    while (idle := checks.sample(server.pid).memory_mib) > most and time.monotonic() < deadline:
        time.sleep(1)
    line = f"idle: {before_mib:.0f} MiB before, and {idle:.0f} after, with {plans_mib:.0f} of plans"
    print(line)
    if idle > most:
        yield line


def measure(folder: Path, seed: int) -> Iterator[str]:
    """Prints the figures, and yields those that miss their targets."""
    for mode in ("eager", "graph"):
        early, late = figures.memory_over_shapes(folder, mode, seed)
        line = f"{mode} mode: {early:.0f} MiB after 1,000 shapes, and {late:.0f} MiB after 5,000"
        print(line, flush=True)
        if late > figures.MOST_SHAPE_GROWTH * early:
            yield line
    first, median = figures.first_request(folder / "first")
    line = f"the first request took {first:.1f} ms, and the median {median:.1f} ms"
    print(line, flush=True)
    if first > figures.MOST_FIRST_REQUEST * median:
        yield line


def main() -> int:
    parser = argparse.ArgumentParser(
        "./dev soak", description=__doc__, epilog="Other flags go to the server under load."
    )
    parser.add_argument("--minutes", type=float, default=10, help="of load (default: 10)")
    parser.add_argument("--seed", type=int, default=0, help="of the clients' choices (default: 0)")
    parser.add_argument("--only", choices=["figures", "load"], help="run one part")
    args, flags = parser.parse_known_args()
    if not 0.1 <= args.minutes <= 7 * 24 * 60:
        parser.error("--minutes must be from 0.1 to a week's")

    failures: list[str] = []
    with tempfile.TemporaryDirectory(prefix="opserve-soak-") as name:
        if args.only != "load":
            failures += measure(Path(name), args.seed)
        if args.only != "figures":
            with soaked_server(Path(name), *flags) as (server, target):
                before_mib = checks.sample(server.pid).memory_mib
                failures += soak(server, target, args.minutes * 60, args.seed)
                if server.process.poll() is None:
                    failures += kept_when_idle(server, target, before_mib)
    for failure, count in Counter(failures).items():
        print(f"FAILED: {failure}" if count == 1 else f"FAILED {count} times: {failure}")
    print(f"the soak failed {len(failures)} checks" if failures else "the soak passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
