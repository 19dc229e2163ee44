import time
from pathlib import Path

import pytest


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
