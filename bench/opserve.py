"""opserve as a contestant: a server of its own, driven through the command line."""

import json
import os
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from timing import Timing

START_SECONDS = 120


class OpserveError(Exception):
    """opserve failed, or gave a wrong result."""


def peak_bytes(pid: int) -> int:
    """The most memory that the process has had resident."""
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) * 1024


@dataclass
class Server:
    cli: Path
    address: str
    backend: str
    pid: int
    log: Path = Path(os.devnull)  # Its warnings and errors.

    def check(self, file: Path) -> None:
        self.call("test", file)

    def time(self, file: Path, seconds: float) -> Timing:
        compute = self.call("bench", file, "--compute-only", "--seconds", str(seconds))["compute"]
        return Timing(compute["min_ms"], compute["median_ms"])

    def peak_bytes(self) -> int:
        return peak_bytes(self.pid)

    def call(self, *arguments: str | Path) -> Any:  # noqa: ANN401  # Parsed JSON.
        shared = ["--server", self.address, "--backend", self.backend, "--no-fallback", "--json"]
        done = subprocess.run([self.cli, *arguments, *shared], capture_output=True, text=True)
        if done.returncode != 0:
            raise OpserveError(f"opserve {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)


def free_loopback_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(address: str) -> bool:
    host, _, place = address.partition(":")
    with socket.socket(socket.AF_UNIX if host == "unix" else socket.AF_INET) as probe:
        return probe.connect_ex(place if host == "unix" else (host, int(place))) == 0


@contextmanager
def started(command: list[str], address: str, log_file: Path | None = None) -> Iterator[int]:
    """Runs a server, and gives its process id once it listens."""
    with (
        log_file.open("w+") if log_file else TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise OpserveError(
                        f"the server did not start: {shlex.join(command)}\n{log.read()}"
                    )
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


@dataclass
class Programs:
    cli: Path
    opserved: Path

    @contextmanager
    def serve(self, backend: str, threads: int, tcp: bool = False) -> Iterator[Server]:
        """On a Unix socket, or else on loopback."""
        command = [str(self.opserved), "--backend", backend, "--threads", str(threads)]
        command += ["--log-level", "warn"]
        with TemporaryDirectory(prefix="opserve-bench-") as folder:
            if tcp:
                port = free_loopback_port()
                address = f"127.0.0.1:{port}"
                command += ["--address", "127.0.0.1", "--grpc-port", str(port)]
            else:
                address = f"unix:{folder}/socket"
                command += ["--unix-socket", f"{folder}/socket", "--grpc-port", "0"]
            log = Path(folder, "log")
            with started(command, address, log) as pid:
                yield Server(self.cli, address, backend, pid, log)
