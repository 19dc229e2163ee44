import pytest

from tests.support.server import serve


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serve(log_file=tmp_path_factory.mktemp("server") / "opserved.log") as started:
        yield started


@pytest.fixture
def run_test(cli, server):
    """Runs `opserve test` on a path, and gives its exit code and all that it printed."""

    def run(path, **options):
        result = cli("test", path, "--server", server.grpc, **options)
        return result.returncode, result.stdout + result.stderr

    return run
