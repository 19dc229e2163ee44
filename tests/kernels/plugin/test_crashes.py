"""A plugin's crash ends the server, with a last line that names it."""

import json
import resource
import signal
import subprocess
from datetime import UTC, datetime

import grpc
import opserve
import pytest

from tests.support.server import PATIENCE_SECONDS

KERNEL = "plugin crashing: loop, the kernel of Crash on cpu"
# A sanitizer's own handler would end the server with a report, in place of the signal.
NO_HANDLERS = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0:handle_abort=0"


@pytest.fixture
def serve(start):
    def serve(*flags, env=None, **options):
        return start(
            "--plugin=tests/kernels/plugin/crashing.so",
            *flags,
            env=dict.fromkeys(["ASAN_OPTIONS", "TSAN_OPTIONS"], NO_HANDLERS) | (env or {}),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
            **options,
        )

    return serve


def crash(server, **attrs):
    request = opserve.messages.RunOpRequest(
        op="Crash", inputs=[{"dtype": "float32", "shape": [1], "data": bytes(4)}]
    )
    request.attrs.update(attrs)
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError):
        opserve.messages.OpService(channel).RunOp(request, PATIENCE_SECONDS, wait_for_ready=True)
    return signal.Signals(-server.wait()).name


@pytest.mark.parametrize(
    ("where", "how", "name", "place"),
    [
        ("run", "write", "SIGSEGV", f"in {KERNEL}"),
        ("run", "abort", "SIGABRT", f"in {KERNEL}"),
        ("run", "trap", "SIGILL", f"in {KERNEL}"),
        ("run", "recursion", "SIGSEGV", f"in {KERNEL}"),
        ("run", "thread", "SIGSEGV", f"while another thread was in {KERNEL}"),
        ("accept", "write", "SIGSEGV", f"in {KERNEL}"),
        ("infer", "write", "SIGSEGV", "in plugin crashing, inferring the output of Crash"),
    ],
)
def test_the_last_line_names_the_plugin_and_its_op(serve, where, how, name, place):
    server = serve()
    assert crash(server, where=where, how=how) == name
    assert server.log().endswith(f"] [opserved] [critical] crashed with {name} {place}\n")


def test_it_follows_the_other_lines_of_a_json_log_in_a_pipe(serve):
    server = serve("--log-format=json", stderr=subprocess.PIPE, ready=False, env={"TZ": "XYZ-9"})
    crash(server)
    *_, before, last = map(json.loads, server.process.stderr)
    assert (last["level"], last["message"]) == ("critical", f"crashed with SIGSEGV in {KERNEL}")
    times = [datetime.fromisoformat(line["time"]) for line in (before, last)]
    assert times[0] <= times[1] <= datetime.now(UTC)


def test_a_crash_while_it_loads_names_the_file(serve):
    server = serve(env={"CRASH_AT_LOAD": "1"}, ready=False)
    assert server.wait() == -signal.SIGABRT
    assert "SIGABRT in the loading of plugin tests/kernels/plugin/crashing.so" in server.log()


def test_an_idle_plugin_is_not_blamed(serve):
    server = serve()
    assert server.stop(signal.SIGSEGV) == -signal.SIGSEGV
    assert "crashed" not in server.log()
