"""`./dev conformance triton` runs this folder, and `./dev conformance clients` runs others/."""

from contextlib import ExitStack

import pytest
from opserved import serve
from repository import fill


def pytest_addoption(parser):
    parser.addoption("--opserved", metavar="PROGRAM")
    parser.addoption("--perf-analyzer", metavar="PROGRAM")


@pytest.fixture(scope="session")
def program(request):
    return request.config.getoption("--opserved")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    fill(folder)
    return folder


@pytest.fixture(scope="session")
def server(program, models, tmp_path_factory):
    """Started as KServe starts Triton, and shared by the tests that load nothing."""
    command = [program, "tritonserver", f"--model-store={models}", "--allow-grpc=true"]
    command += ["--allow-http=true", "--allow-client-shm=true"]
    with serve(command, tmp_path_factory.mktemp("server") / "log") as running:
        yield running
        assert running.stop() == 0


@pytest.fixture
def start(program, models, tmp_path):
    """Starts a server of the test's own, which loads only what it is told to."""
    command = [program, f"--model-repository={models}", "--model-control-mode=explicit"]
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(serve([*command, *flags], tmp_path / "log"))
