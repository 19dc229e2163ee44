"""A real opserved on loopback, for the length of a test."""

import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

HOST = "127.0.0.1"
# Only a test that fails waits this long.
PATIENCE_SECONDS = 120

_DEFAULTS = {"--address": HOST, "--backend": "cpu"}
_SANITIZER_REPORT = re.compile(r"^.*((ERROR|WARNING): \w+Sanitizer|\d: runtime error: )", re.M)

Argument = str | os.PathLike[str]
T = TypeVar("T")


def eventually(condition: Callable[[], T]) -> T:
    """Waits for something that another thread or process does, and returns the true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {PATIENCE_SECONDS} s"
        time.sleep(0.01)
    return value


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:  # noqa: ANN401
        return json.loads(self.body)


def exchange(
    address: str,
    path: str,
    body: object = None,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
) -> Reply:
    """A GET, or with a body a POST. Any body but bytes goes as JSON."""
    sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    connection = (
        http.client.HTTPSConnection(address, timeout=PATIENCE_SECONDS, context=tls)
        if tls
        else http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
    )
    with closing(connection):
        connection.request("GET" if sent is None else "POST", path, sent, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log_file: Path
    # Each is HOST:PORT.
    grpc: str
    http: str
    metrics: str
    # Whether the test has learnt the exit status. If not, any but 0 fails it.
    awaited: bool = False

    @property
    def pid(self) -> int:
        return self.process.pid

    def is_sanitized(self) -> bool:
        return bool(re.search("lib[at]san", Path(f"/proc/{self.pid}/maps").read_text()))

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def rest(
        self,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> Reply:
        return exchange(self.http, path, body, headers, tls)

    def scrape(self) -> str:
        return exchange(self.metrics, "/metrics").body.decode()

    def wait_until_ready(self) -> None:
        """The server says so at the log levels `info` and `debug`."""
        eventually(lambda: " is ready: " in self.log() or self.process.poll() is not None)
        assert " is ready: " in self.log(), f"opserved did not start:\n{self.log()}"

    def wait(self) -> int:
        """The exit status, or minus the signal that ended it."""
        self.awaited = True
        return self.process.wait(PATIENCE_SECONDS)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.wait()

    def kill(self) -> int:
        return self.stop(signal.SIGKILL)

    def _check_its_end(self) -> None:
        if not self.awaited:
            status = self.stop()
            assert status == 0, f"opserved ended with status {status}:\n{self.log()[-8000:]}"
        report = _SANITIZER_REPORT.search(self.log())
        assert not report, self.log()[report.start() :][:16000]


@contextmanager
def reserved_port() -> Iterator[int]:
    """The kernel gives it to no one else, but a server that names it may listen there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


def _value_of(flag: str, flags: Sequence[str]) -> str | None:
    for word, following in pairwise([*flags, ""]):
        name, equals, value = word.partition("=")
        if name == flag:
            return value if equals else following
    return None


@contextmanager
def serve(
    *flags: Argument,
    log_file: Path,
    env: Mapping[str, str] | None = None,
    prefix: Sequence[Argument] = (),
    ready: bool = True,
    defaults: bool = True,
    stderr: int | None = None,
    **options: Any,  # noqa: ANN401
) -> Iterator[Server]:
    """Runs $OPSERVE_SERVER_PROGRAM: on the CPU and on three free ports, unless `flags` differ.

    Without `defaults` it gets only `flags`. `env` adds to the environment, `prefix` is a command
    that executes the server, `stderr` takes the place of `log_file`, and `options` go to Popen.
    Leaving the block stops the server, and fails on a crash or a sanitizer's report.
    """
    with ExitStack() as stack:
        words = [os.fspath(flag) for flag in flags]
        ports = {
            f"--{name}-port": str(stack.enter_context(reserved_port()))
            for name in ("grpc", "http", "metrics")
        }
        unnamed = {k: v for k, v in (_DEFAULTS | ports).items() if _value_of(k, words) is None}
        words += [f"{flag}={value}" for flag, value in unnamed.items() if defaults]
        command = [*prefix, os.environ["OPSERVE_SERVER_PROGRAM"], *words]
        log = stack.enter_context(log_file.open("w"))
        process = stack.enter_context(
            subprocess.Popen(
                command, env={**os.environ, **(env or {})}, stderr=stderr or log, **options
            )
        )
        stack.callback(process.kill)
        grpc, rest, metrics = (f"{HOST}:{_value_of(flag, words)}" for flag in ports)
        server = Server(process, log_file, grpc, rest, metrics)
        if ready:
            server.wait_until_ready()
        yield server
        server._check_its_end()
