# mypy: disable-error-code="import-not-found, import-untyped"
"""How much longer each op takes at ten times the size, with both sizes beyond the caches."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from op_calls import OpCall
from op_suite import IDLE_MS, Ours, calls_of, skipping
from opserve import OpserveError, Programs
from session import Session, connect
from table import Table, format_number

UNCACHED_BYTES = 64 << 20  # Read and written.
RUNS = 3
LONGEST_MS = 500  # At the smaller size.
MOST_GROWTH = 13


@dataclass
class Row:
    op: str
    ms: float
    tenfold_ms: float
    call: str  # The smaller.

    @property
    def growth(self) -> float:
        return self.tenfold_ms / self.ms


def time_and_bytes(session: Session, call: OpCall) -> tuple[float, int]:
    with closing(Ours(session, call)) as ours:
        try:
            written = sum(math.prod(y.shape) * np.dtype(y.dtype).itemsize for y in ours.outputs())
            ms = min(ours.run() for _ in range(RUNS))
        except grpc.RpcError as error:
            raise OpserveError(error.details()) from error
    return ms, written + sum(x.nbytes for x in call.operands)


def row_of(session: Session, call: OpCall) -> Row:
    if not call.operands or call.operands[0].ndim == 0:
        raise OpserveError("it has no first axis to grow")
    ms, moved = time_and_bytes(session, call)
    times = math.ceil(UNCACHED_BYTES / max(moved, 1))
    if ms < IDLE_MS or ms * times > LONGEST_MS:
        raise OpserveError("it moves no data, or would take too long")
    smaller = call.repeated(times)
    ms, _ = time_and_bytes(session, smaller)
    tenfold_ms, _ = time_and_bytes(session, smaller.repeated(10))
    return Row(call.op, ms, tenfold_ms, smaller.describe())


def measure(
    programs: Programs, draw_call: Path, globs: Sequence[str], threads: int, seed: int
) -> list[Row]:
    rows = []
    with programs.serve("cpu", threads) as server, connect(server) as session:
        for call, _ in calls_of(server, draw_call, globs, seed, ["large"]):
            with skipping(call.op):
                rows.append(row_of(session, call))
    return sorted(rows, key=lambda row: -row.growth)


def print_rows(rows: Sequence[Row], markdown: bool) -> None:
    table = Table({"op": 44, "ms": 8, "tenfold ms": 0, "growth": 0, "call": 0}, markdown)
    print(table.header())
    for row in rows:
        print(
            table.line(
                [row.op, *map(format_number, (row.ms, row.tenfold_ms, row.growth)), row.call]
            )
        )
    steep = sum(row.growth > MOST_GROWTH for row in rows)
    print(f"\nOf {len(rows)} calls, {steep} take over {MOST_GROWTH} times as long.")
