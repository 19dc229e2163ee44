"""A real server on loopback, for the length of a test."""

import http.client
import json
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
PATIENCE_SECONDS = 300


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:  # noqa: ANN401
        return json.loads(self.body)


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log_file: Path
    # Each is HOST:PORT.
    grpc: str
    http: str
    metrics: str

    def rest(
        self, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """A GET, or with a body a POST. Any body but bytes goes as JSON."""
        return exchange(self.http, path, body, headers or {})

    def scrape(self) -> str:
        return exchange(self.metrics, "/metrics", None, {}).body.decode()

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)


def exchange(address: str, path: str, body: object, headers: Mapping[str, str]) -> Reply:
    sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET" if sent is None else "POST", path, sent, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


@contextmanager
def reserved_port() -> Iterator[int]:
    """The kernel gives it to no one else, but a server that names it may listen there."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


def wait_until_ready(process: subprocess.Popen[bytes], log_file: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while " is ready: " not in log_file.read_text():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"opserved did not start:\n{log_file.read_text()}")
        time.sleep(0.02)


@contextmanager
def started(command: list[str], log_file: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log_file.open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            wait_until_ready(process, log_file)
            yield process
        finally:
            process.kill()


@contextmanager
def serve(command: list[str], log_file: Path) -> Iterator[Server]:
    with ExitStack() as stack:
        ports = {name: stack.enter_context(reserved_port()) for name in ("grpc", "http", "metrics")}
        flags = [f"--{name}-port={port}" for name, port in ports.items()]
        process = stack.enter_context(
            started([*command, *flags, f"--address={HOST}", "--backend=cpu"], log_file)
        )
        yield Server(process, log_file, *(f"{HOST}:{port}" for port in ports.values()))
