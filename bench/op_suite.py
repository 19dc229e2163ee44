# mypy: disable-error-code="import-not-found, import-untyped"
"""Every op and its gradient, small and large, beside the faster peer. The worst come first."""

import fnmatch
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import grpc
import numpy as np
from op_calls import ELEMENTS, OpCall, draw, patterns
from op_peers import peers_of
from opserve import OpserveError, Programs, Server
from protocol import DELIVERY_DISCARD, DELIVERY_RESIDENT, Message, v1
from roofline import Demand, Meter
from session import Session, connect
from table import Table, format_number
from timing import Timing, race

PATTERNS = "patterns"
ROUNDS = 2
LEAST_RATIO, MOST_MEMORY = 0.8, 2
# A call that moves less, in less time, has no size that grows: its result's is an attribute, say.
LARGE_BYTES, LARGE_MS = 1 << 20, 1
# A call this quick moves no data, so its ratio says little.
IDLE_MS = 0.02


@dataclass
class Row:
    op: str
    size: str
    is_gradient: bool
    call: str
    threads: int
    ms: float
    peer: str | None
    peer_ms: float | None
    roofline_ms: float  # To read its inputs and write its outputs once.
    memory: float  # Its peak, over that of its inputs and outputs.

    @property
    def ratio(self) -> float | None:
        return None if self.peer_ms is None else self.peer_ms / self.ms

    def badness(self) -> tuple[bool, bool, float]:
        """Large calls that a peer has are the first, and the others go by their rooflines."""
        return self.size == "small", self.ratio is None, self.ratio or self.roofline_ms / self.ms

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"ratio": self.ratio}


class Ours:
    """A call as a network of one node, with its inputs resident."""

    def __init__(self, session: Session, call: OpCall) -> None:
        self._session = session
        names = [f"x{i}" for i in range(len(call.operands))]
        outputs = [f"y{i}" for i in range(len(call.wrt) or call.outputs)]
        network = v1.Network(outputs=outputs)
        node = network.nodes.add(op="Vjp" if call.wrt else call.op, inputs=names, outputs=outputs)
        wrapped = {f"op.{name}": x for name, x in call.attrs.items()}
        wrapped |= {"op": call.op, "wrt": call.wrt, "outputs": call.outputs}
        node.attrs.update(wrapped if call.wrt else call.attrs)
        self._tensors = [session.upload(x) for x in call.operands]
        self._inputs = []
        for i, (name, x) in enumerate(zip(names, call.operands, strict=True)):
            resident = v1.Tensor(name=name, id=self._tensors[i])
            if call.is_constant(i) or (call.wrt and i not in call.wrt and x.size <= 8):
                network.parameters.append(resident)
            else:
                network.inputs.add(name=name, dtype=x.dtype.name, shape=x.shape)
                self._inputs.append(resident)
        self._network = network
        self._id = 0

    def outputs(self) -> Sequence[Message]:
        """Makes the network, and runs it for the first time."""
        self._id = self._session.create(self._network)
        outputs: Sequence[Message] = self._call("RunNetwork", delivery=DELIVERY_RESIDENT).outputs
        self._tensors += [y.id for y in outputs]
        return outputs

    def results(self) -> list[np.ndarray]:
        return [self._session.download(y.id) for y in self.outputs()]

    def run(self) -> float:
        return float(self._call("RunNetwork", delivery=DELIVERY_DISCARD).stats.compute_ms)

    def extra_bytes(self) -> int:
        try:
            plan = self._call("ExplainNetwork").plan
        except grpc.RpcError:  # Its shapes depend on data.
            plan = self._call("ExplainNetwork", profile=True).plan
        return int(plan.arena_bytes + plan.constant_bytes)

    def close(self) -> None:
        self._session.call("DeleteTensors", ids=self._tensors)
        if self._id:
            self._session.call("DeleteNetwork", network_id=self._id)

    def _call(self, method: str, **fields: object) -> Message:
        return self._session.call(method, network_id=self._id, inputs=self._inputs, **fields)


def repeated(run: Callable[[], float], seconds: float) -> Timing:
    samples, end = [run()], time.perf_counter() + seconds
    while time.perf_counter() < end:
        samples.append(run())
    return Timing.of(samples)


def clocked(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


class Bench:
    def __init__(self, session: Session, threads: int, seconds: float) -> None:
        self._session, self._threads, self._seconds = session, threads, seconds
        meter = Meter()
        self._copy_gbps = functools.cache(
            lambda power: meter.roofline(Demand(0, 1 << max(power, 17)), threads).copy_gbps
        )

    def rows(self, call: OpCall, size: str) -> Iterator[Row]:
        ours = Ours(self._session, call)
        try:
            results = ours.results()
            yield self._row(call, size, ours, results)
        except grpc.RpcError as error:
            if not call.wrt or error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                raise OpserveError(error.details()) from error
            return  # It has no gradient by these inputs.
        finally:
            ours.close()
        if not call.wrt and (gradient := call.gradient(results[0])):
            yield from self.rows(gradient, size)

    def _row(self, call: OpCall, size: str, ours: Ours, results: Sequence[np.ndarray]) -> Row:
        runs: dict[str, Callable[[], float]] = {
            peer: functools.partial(clocked, run)
            for peer, run in peers_of(call, results, self._threads).items()
        }
        contestants = {
            name: functools.partial(repeated, run)
            for name, run in {"opserve": ours.run, **runs}.items()
        }
        timings = race(dict(contestants), self._seconds, self._threads, ROUNDS)
        times = {name: timing.min_ms for name, timing in timings.items()}
        peer = min(runs, key=times.__getitem__, default=None)
        moved = max(sum(x.nbytes for x in [*call.operands, *results]), 1)
        if moved < LARGE_BYTES and times["opserve"] < LARGE_MS:
            size = "small"
        return Row(
            *(call.op, size, bool(call.wrt), call.describe(), self._threads),
            ms=max(times["opserve"], 1e-4),
            peer=peer,
            peer_ms=times[peer] if peer else None,
            roofline_ms=moved / self._copy_gbps(moved.bit_length()) / 1e6,
            memory=1 + ours.extra_bytes() / moved,
        )


def calls_of(
    server: Server, draw_call: Path, globs: Sequence[str], seed: int, sizes: Sequence[str]
) -> Iterator[tuple[OpCall, str]]:
    """Each with the name of its size."""
    known = [op["name"] for op in server.call("ops")["ops"]]
    names = [n for n in [PATTERNS, *known] if any(fnmatch.fnmatchcase(n, g) for g in globs)]
    if not names:
        raise OpserveError(f"no op matches {' or '.join(globs)}")
    for number, name in enumerate(names, 1):
        if sys.stderr.isatty():
            print(f"\r\033[K{number}/{len(names)} {name}", end="", file=sys.stderr)
        if name == PATTERNS:
            yield from ((call, "large") for call in patterns(seed))
            continue
        with skipping(name):
            for size in sizes:
                yield draw(draw_call, server.address, name, seed, ELEMENTS[size]), size


@contextmanager
def skipping(name: str) -> Iterator[None]:
    try:
        yield
    except OpserveError as error:
        print(f"skipped {name}: {error}", file=sys.stderr)


def measure(
    programs: Programs,
    draw_call: Path,
    globs: Sequence[str],
    threads: int,
    seed: int,
    seconds: float,
) -> list[Row]:
    rows: list[Row] = []
    with programs.serve("cpu", threads) as server, connect(server) as session:
        bench = Bench(session, threads, seconds)
        for call, size in calls_of(server, draw_call, globs, seed, list(ELEMENTS)):
            with skipping(call.op):
                rows += bench.rows(call, size)
    return sorted(rows, key=Row.badness)


def summary(rows: Sequence[Row]) -> Iterator[str]:
    for size in reversed(ELEMENTS):
        for is_gradient, kind in enumerate(["calls", "gradients"]):
            own = [row for row in rows if (row.size, row.is_gradient) == (size, is_gradient)]
            timed = [row for row in own if size == "small" or row.ms >= IDLE_MS]
            if ratios := [row.ratio for row in timed if row.ratio]:
                mean = statistics.geometric_mean(ratios)
                slow = sum(ratio < LEAST_RATIO for ratio in ratios)
                yield (
                    f"Of {len(timed)} {size} {kind}, a peer has {len(ratios)}: the geometric mean "
                    f"is {mean:.2f}, and {slow} are under {LEAST_RATIO}."
                )
    large = [row for row in rows if row.size == "large"]
    yield f"{sum(row.ms < IDLE_MS for row in large)} more large rows move almost no data."
    heavy = sum(row.memory > MOST_MEMORY for row in large)
    yield f"{heavy} large rows take over {MOST_MEMORY} times the memory that they read and write."


def print_rows(rows: Sequence[Row], markdown: bool) -> None:
    widths = {"op": 44, "size": 5, "threads": 0, "ms": 8, "peer": 12, "its ms": 8, "ratio": 7}
    table = Table(widths | {"x roofline": 0, "x memory": 0, "call": 0}, markdown)
    print(table.header())
    for row in rows:
        name = f"{row.op}, gradient" if row.is_gradient else row.op
        ratios = row.peer_ms, row.ratio, row.ms / row.roofline_ms, row.memory
        cells = [name, row.size, str(row.threads), format_number(row.ms), row.peer or "-"]
        print(table.line([*cells, *map(format_number, ratios), row.call]))
    print("", *summary(rows), sep="\n")
