"""A server that is stopped for a while, as by a debugger or `docker pause`."""

import signal
import time

import opserve

from tests.server.limits.calls import Caller
from tests.support.server import eventually

LEASE_SECONDS = 3


def test_a_session_outlives_a_pause_and_then_ends_as_usual(start):
    server = start(f"--session-lease={LEASE_SECONDS}")
    with opserve.Client(server.grpc) as client:
        kept = client.tensor([1.0, 2.0])
        silent = Caller(server)
        silent.keep(1000)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE_SECONDS + 0.5)
        server.process.send_signal(signal.SIGCONT)
        time.sleep(0.5)  # For the next sweep of the leases.
        assert silent.count("resident_bytes") == 1008
        eventually(lambda: silent.count("resident_bytes") < 1008)
        assert kept.numpy().tolist() == [1, 2]
