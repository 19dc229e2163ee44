"""A log that goes to a pipe, a socket or a terminal whose reader has stopped."""

import json
import os
import pty
import re
import signal
import socket
from contextlib import suppress

import pytest

from tests.support.models import add_model, plus
from tests.support.server import eventually

# With their ids, the lines of that many requests are more than the server and a pipe hold.
REQUESTS = 1500
CHANNELS = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],
    "terminal": pty.openpty,
}


@pytest.fixture
def serve_into(start, tmp_path):
    """Gives the server, and the end of the channel from which its log can be read."""
    add_model(tmp_path / "models", "m", None, plus(1))
    readers = []

    def serve(channel, *flags):
        reading, writing = CHANNELS[channel]()
        readers.append(open(reading, "rb"))  # noqa: SIM115
        control = ["--model-control-mode=explicit", "--load-model=m", "--log-level=debug"]
        repository = f"--model-repository={tmp_path / 'models'}"
        server = start(repository, *control, *flags, stderr=writing, ready=False)
        os.close(writing)
        return server, readers[-1]

    yield serve
    for reader in readers:
        reader.close()


def flood(server):
    def is_ready():
        with suppress(ConnectionError):
            return server.rest("/v2/health/ready").status == 200

    eventually(is_ready)
    x = {"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1]}
    for number in range(REQUESTS):
        body = {"id": f"{number}:".ljust(1000, "x"), "inputs": [x]}
        assert server.rest("/v2/models/m/infer", body).json()["outputs"][0]["data"] == [2]


@pytest.mark.parametrize("channel", CHANNELS)
def test_it_blocks_no_request_reload_or_exit(serve_into, channel):
    server, _ = serve_into(channel)
    flood(server)
    assert server.rest("/v2/repository/models/m/load", {}).status == 200
    assert server.stop() == 0


def test_each_line_is_written_or_counted(serve_into):
    server, reader = serve_into("pipe", "--log-format=json")
    flood(server)
    numbers, dropped = [], None
    while dropped is None:
        line = json.loads(reader.readline())
        if "request_id" in line:
            numbers.append(int(line["request_id"].partition(":")[0]))
        dropped = re.match(r"(\d+) lines were dropped", line["message"])
    assert numbers == list(range(REQUESTS - int(dropped[1])))
    server.process.send_signal(signal.SIGTERM)
    assert b"stopping" in reader.read()


def test_the_exit_waits_for_a_reader_that_is_behind(serve_into):
    server, reader = serve_into("pipe")
    flood(server)
    server.process.send_signal(signal.SIGTERM)
    # A byte at a time, so that the server is ready to exit long before the end.
    assert b"lines were dropped" in b"".join(iter(lambda: os.read(reader.fileno(), 1), b""))
    assert server.wait() == 0


def test_a_failure_at_the_start_is_told(serve_into):
    server, reader = serve_into("pipe", "--plugin=missing.so")
    assert server.wait() == 2
    assert b"missing.so" in reader.read()
