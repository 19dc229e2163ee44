import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opserve
from opserve import Client, Init, PrivateServer

MEBIBYTE = Init("one", (1 << 18,))


@pytest.fixture(scope="module")
def small_server():
    with PrivateServer("--session-quota", "4MiB") as server:
        yield server


@pytest.fixture
def counter(small_server, eventually):
    """Reads the server's counters through a session of its own, which frees nothing of others'."""
    with Client(small_server.address) as observer:
        yield lambda name: observer.info().counters[name]
        gc.collect()
        eventually(lambda: observer.info().counters["sessions"] == 1)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_an_idle_client_frees_what_is_collected(small_server, counter, eventually):
    client = Client(small_server.address)
    cycle = [client.tensor(MEBIBYTE)]
    cycle.append(cycle)
    network = client.trace(lambda x: x + MEBIBYTE, 1.0)
    eventually(lambda: counter("resident_bytes") == 2 << 20)
    del cycle, network
    gc.collect()
    eventually(lambda: counter("resident_bytes") == 0)
    assert counter("sessions") == 2


def test_dropped_tensors_make_room_at_once(small_server):
    with Client(small_server.address) as client:
        x = client.tensor(MEBIBYTE)
        for step in range(100):
            x = x + (client.tensor(MEBIBYTE) if step % 2 else 1)
            with pytest.raises(opserve.InvalidArgumentError):
                (x * 2).reshape(3)
        assert float(x[-1]) == 101
        with pytest.raises(opserve.ResourceExhaustedError) as caught:
            _ = [x + 1 for _ in range(4)]
            client.synchronize()
        assert caught.value.reason == "QUOTA_EXCEEDED"


def test_the_session_lasts_as_long_as_its_tensors(small_server, counter, eventually):
    x = Client(small_server.address).tensor(3)
    gc.collect()
    assert int(x + 1) == 4
    del x
    eventually(lambda: counter("sessions") == 1)


def test_closing_ends_the_session(small_server, counter):
    with Client(small_server.address) as client:
        x = client.tensor(3)
    assert (counter("sessions"), counter("resident_tensors")) == (1, 0)
    client.close()
    with pytest.raises(opserve.FailedPreconditionError, match="closed"):
        x.numpy()


def test_exiting_ends_the_session_but_a_forked_childs_exit_does_not(small_server, counter):
    program = """
import os, sys, opserve
x = opserve.Client(sys.argv[1]).tensor(3)
if os.fork() == 0:
    try:
        x.numpy()
    except opserve.FailedPreconditionError as error:
        print(error, flush=True)
    import atexit
    atexit._run_exitfuncs()
    os._exit(0)
os.wait()
print(int(x))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program, small_server.address], text=True
    )
    assert "does not survive a fork" in output and output.endswith("3\n")
    assert counter("sessions") == 1


def test_the_lease_is_renewed():
    with PrivateServer("--session-lease", "2") as server, Client(server.address) as client:
        x = client.tensor(3)
        time.sleep(3)
        assert int(x) == 3


def test_threads_share_a_client(client):
    def count_from(start):
        x = client.tensor(start)
        for _ in range(50):
            x = x + 1
        return int(x)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count_from, range(0, 800, 100))) == list(range(50, 850, 100))


def test_a_server_that_is_gone_is_named(tmp_path):
    with PrivateServer() as server:
        x = Client(server.address).tensor(np.zeros(2 << 20))
        os.kill(server.pid, signal.SIGKILL)
    for call in [
        x.numpy,
        lambda: x.client.tensor(np.zeros(2 << 20)),
        lambda: Client(server.address),
    ]:
        with pytest.raises(opserve.UnavailableError, match=server.address) as caught:
            call()
        assert caught.value.reason == "SERVER_UNREACHABLE"


def test_a_silent_server_times_out():
    with PrivateServer() as server, Client(server.address) as client:
        x = client.tensor(3)
        os.kill(server.pid, signal.SIGSTOP)
        try:
            os.waitpid(server.pid, os.WUNTRACED)
            with pytest.raises(opserve.DeadlineExceededError), opserve.options(timeout=0.05):
                x.numpy()
        finally:
            os.kill(server.pid, signal.SIGCONT)
        assert int(x) == 3


def test_the_environment_names_the_server(small_server, monkeypatch):
    monkeypatch.setenv("OPSERVE_SERVER", small_server.address)
    with Client() as client:
        assert client.info().limits["session_quota_bytes"] == 4 << 20


@pytest.mark.parametrize("folder", ["a b", "é%#", "long" * 30])
def test_with_no_address_a_client_has_its_own_server(monkeypatch, folder):
    monkeypatch.delenv("OPSERVE_SERVER", raising=False)
    with tempfile.TemporaryDirectory(folder, dir="/tmp") as temporary:
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        with Client() as client:
            socket = Path(client.address.removeprefix("unix:"))
            assert int(client.tensor(2) + 2) == 4 and socket.is_socket()
        assert not socket.parent.exists()


def test_a_server_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(PrivateServer).result()
    with server, Client(server.address) as client:
        assert int(client.tensor(2) + 2) == 4
    assert not is_running(server.pid)


def test_a_server_that_cannot_start_says_why(tmp_path, capfd):
    with pytest.raises(opserve.UnavailableError, match="no program .*missing"):
        PrivateServer(program=tmp_path / "missing")
    with pytest.raises(opserve.UnavailableError, match="status 2"):
        PrivateServer("--no-such-flag")
    assert "--no-such-flag" in capfd.readouterr().err


def run_pytest(folder, body, *flags, **environment):
    (folder / "test_it.py").write_text(f"import os\ndef test_it(opserve_client):\n    {body}\n")
    command = [sys.executable, "-m", "pytest", "-q", *flags]
    environment = {**os.environ, "OPSERVE_SERVER": "", **environment}
    return subprocess.run(command, cwd=folder, env=environment).returncode


def test_the_fixture_connects_to_the_named_server(small_server, tmp_path):
    body = f"""assert opserve_client.address == {small_server.address!r}
    assert opserve_client.ops.Neg(1).stats.backend == "reference"
    """
    flag = "--opserve-backend=reference"
    assert run_pytest(tmp_path, body, flag, OPSERVE_SERVER=small_server.address) == 0
    assert run_pytest(tmp_path, body, flag, f"--opserve-server={small_server.address}") == 0


def test_the_fixtures_server_dies_with_killed_tests(tmp_path, eventually):
    body = """import socket, struct
    path = opserve_client.address.removeprefix("unix:")
    probe = socket.socket(socket.AF_UNIX)
    probe.connect(path)
    [pid] = struct.unpack("i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
    with open("server", "w") as file:
        print(pid, path, file=file)
    os.kill(os.getpid(), 9)
    """
    assert run_pytest(tmp_path, body) == -signal.SIGKILL
    pid, path = (tmp_path / "server").read_text().strip().split(" ", 1)
    eventually(lambda: not is_running(pid) and not Path(path).parent.exists())
