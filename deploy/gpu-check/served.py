"""Checks that need one server to outlive several commands."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from commands import Finished, run
from findings import Check, Verdict

BATCH_SIZES = 8


def _check(name: str, holds: bool, log: str) -> Check:
    return Check(name, Verdict.PASSED) if holds else Check(name, Verdict.FAILED, log=log)


def _checks(ask: Callable[..., Finished], workloads: Path, folder: Path) -> Iterator[Check]:
    def plans() -> int:
        return int((ask("info").document() or {}).get("counters", {}).get("plans_compiled", 0))

    laps = workloads / "batch_sizes_cycled_twice.json"
    for mode in ("eager", "graph"):
        before, finished = plans(), ask("test", laps, "--mode", mode)
        built = plans() - before
        holds = not finished.problem and built == BATCH_SIZES
        yield _check(f"a second lap builds no {mode} plan", holds, f"{built} plans\n{finished.log}")

    huge = json.loads(laps.read_text())
    huge["cases"][0]["inputs"]["x"]["shape"][0] = 1 << 22  # 1.1 GiB
    (folder / "huge.json").write_text(json.dumps(huge))
    refused, after = ask("test", folder / "huge.json"), ask("test", laps)
    holds = "GiB" in refused.stdout + refused.log and not after.problem
    yield _check("running out of memory fails one request", holds, refused.log + after.log)


def served_checks(
    opserve: Path,
    opserved: Path,
    workloads: Path,
    backend: str,
    deadline: float,
    flags: Sequence[str] = (),
) -> list[Check]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        socket = Path(folder) / "grpc"
        command = [str(opserved), "--grpc-port=0", f"--unix-socket={socket}", "--log-level=warn"]

        def ask(*arguments: str | Path) -> Finished:
            shared = ["--server", f"unix:{socket}", "--backend", backend, "--no-fallback", "--json"]
            return run([opserve, *arguments, *shared], deadline)

        with subprocess.Popen([*command, "--memory-limit=1GiB", *flags]) as server:
            try:
                while not socket.exists() and server.poll() is None and time.monotonic() < deadline:
                    time.sleep(0.05)
                return list(_checks(ask, workloads, Path(folder)))
            finally:
                server.kill()
