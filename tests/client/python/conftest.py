import threading
import time
from pathlib import Path

import pytest

from opserve._channel import Channel


@pytest.fixture
def client(opserve_client):
    return opserve_client


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[3]


@pytest.fixture
def eventually():
    """Waits for something that another thread or process does."""

    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait


@pytest.fixture
def requests(monkeypatch):
    """The names of the calls that this thread waits for, but for those of the stream of ops."""
    names, invoke, thread = [], Channel.invoke, threading.current_thread()

    def noted(channel, method, request, timeout):
        name = type(request).__name__.removesuffix("Request")
        if threading.current_thread() is thread and not name.startswith("Delete"):
            names.append(name)
        return invoke(channel, method, request, timeout)

    monkeypatch.setattr(Channel, "invoke", noted)
    return names
