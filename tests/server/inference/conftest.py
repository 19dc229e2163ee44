"""`./dev conformance triton` runs this folder, and `./dev conformance clients` runs others/."""

import os
from contextlib import ExitStack
from functools import partial

import pytest
from repository import fill

from tests.support.server import serve


def pytest_addoption(parser):
    parser.addoption("--perf-analyzer", metavar="PROGRAM")


@pytest.fixture(scope="session")
def program():
    return os.environ["OPSERVE_SERVER_PROGRAM"]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    fill(folder)
    return folder


@pytest.fixture(scope="session")
def server(models, tmp_path_factory):
    """Started as KServe starts Triton, and shared by the tests that load nothing."""
    flags = ["tritonserver", f"--model-store={models}", "--allow-grpc=true"]
    flags += ["--allow-http=true", "--allow-client-shm=true"]
    with serve(*flags, log_file=tmp_path_factory.mktemp("server") / "log") as running:
        yield running


@pytest.fixture
def serve_own(tmp_path, repository):
    """Starts a server on the test's own repository."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(
            serve(f"--model-repository={repository}", *flags, log_file=tmp_path / "own.log")
        )


@pytest.fixture
def start(start, models):
    """Starts a server of the test's own, which loads only what it is told to."""
    return partial(start, f"--model-repository={models}", "--model-control-mode=explicit")
