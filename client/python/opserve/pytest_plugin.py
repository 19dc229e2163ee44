"""Fixtures that pytest finds once the package is installed."""

import os
from collections.abc import Iterator

import pytest

from opserve import Client, PrivateServer


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opserve")
    group.addoption(
        "--opserve-server",
        metavar="ADDRESS",
        default=os.environ.get("OPSERVE_SERVER"),
        help="the server to test on (default: $OPSERVE_SERVER, or else a private one)",
    )
    group.addoption(
        "--opserve-backend",
        metavar="NAME",
        default="auto",
        help="cpu, cuda or reference (default: the server's)",
    )


@pytest.fixture(scope="session")
def opserve_address(pytestconfig: pytest.Config) -> Iterator[str]:
    """The server that was named, or else a private one that ends with the tests."""
    if address := pytestconfig.getoption("opserve_server"):
        yield address
    else:
        with PrivateServer() as server:
            yield server.address


@pytest.fixture
def opserve_client(opserve_address: str, pytestconfig: pytest.Config) -> Iterator[Client]:
    """A client with a session of its own, so that a test leaves nothing on the server."""
    with Client(opserve_address, backend=pytestconfig.getoption("opserve_backend")) as client:
        yield client
