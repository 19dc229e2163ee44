"""Fixtures that pytest finds once the package is installed."""

import os
from collections.abc import Iterator
from typing import cast

import pytest

from opserve import Client, Credentials, PrivateServer

# A token itself has no option, since a command line is logged and seen by other users.
_CREDENTIALS = {
    "token_file": ("FILE", "holds the bearer token"),
    "tls_ca": ("FILE", "use TLS, trusting these authorities"),
    "tls_cert": ("FILE", "the client's certificate"),
    "tls_key": ("FILE", "its key"),
    "tls_server_name": ("HOST", "the name in the server's certificate"),
}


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
    for name, (metavar, meaning) in _CREDENTIALS.items():
        group.addoption(
            "--opserve-" + name.replace("_", "-"),
            metavar=metavar,
            help=f"{meaning} (default: $OPSERVE_{name.upper()})",
        )


@pytest.fixture(scope="session")
def opserve_address(pytestconfig: pytest.Config) -> Iterator[str]:
    """The server that was named, or else a private one that ends with the tests."""
    if address := pytestconfig.getoption("opserve_server"):
        yield address
    else:
        with PrivateServer() as server:
            yield server.address


@pytest.fixture(scope="session")
def opserve_credentials(pytestconfig: pytest.Config) -> Credentials:
    """Keywords for a `Client` or `Replicas` of `opserve_address`."""
    if not pytestconfig.getoption("opserve_server"):
        return Credentials(token="", tls=False)
    given = {name: pytestconfig.getoption(f"opserve_{name}") for name in _CREDENTIALS}
    return cast(Credentials, given)


@pytest.fixture
def opserve_client(
    opserve_address: str, opserve_credentials: Credentials, pytestconfig: pytest.Config
) -> Iterator[Client]:
    """A client with a session of its own, so that a test leaves nothing on the server."""
    backend = pytestconfig.getoption("opserve_backend")
    with Client(opserve_address, backend=backend, **opserve_credentials) as client:
        yield client
