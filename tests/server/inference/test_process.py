"""The server as an operator sees it: metrics, logs, listeners and its end."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
from callers import TRANSPORTS, Caller, metric, row
from numpy.testing import assert_array_equal
from repository import ODD_NAME

from tests.support.server import HOST, PATIENCE_SECONDS, reserved_port, serve


def test_metrics(start):
    server = start(f"--load-model={ODD_NAME}", "--memory-limit=64MiB")
    caller = Caller("grpc", server)
    for _ in range(3):
        caller.y(ODD_NAME, row(0).reshape(2, 2))
    with caller.fails("INVALID_ARGUMENT", "shape"):
        caller.y(ODD_NAME, row(0)[0])
    (statistics,) = caller.client.get_inference_statistics(ODD_NAME).model_stats
    text, model = server.scrape(), {"model": ODD_NAME, "version": "1"}

    counts = {"request_success": 3, "count": 6, "exec_count": 3, "pending_request_count": 0}
    for part in ("success", "queue", "compute_input", "compute_infer", "compute_output"):
        name = f"{part.replace('success', 'request')}_duration_us"
        counts[name] = getattr(statistics.inference_stats, part).ns // 1000
    for name, count in counts.items():
        assert f"\nnv_inference_{name}{{" in text
        assert metric(text, f"nv_inference_{name}", **model) == count
    assert metric(text, "nv_inference_request_failure", reason="OTHER", **model) == 1
    assert metric(text, "nv_inference_request_failure", reason="REJECTED", **model) == 0
    for part in ("request", "queue", "compute"):
        assert metric(text, f"opserve_{part}_duration_seconds_bucket", le="+Inf", **model) == 3
    assert metric(text, "opserve_request_duration_seconds_sum", **model) == pytest.approx(
        statistics.inference_stats.success.ns / 1e9
    )
    assert metric(text, "opserve_fallback_executions_total", **model) == 0
    assert metric(text, "opserve_memory_limit_bytes", device="host") == 64 << 20
    assert metric(text, "process_resident_memory_bytes") > 0
    assert 0 < metric(text, "nv_cpu_memory_used_bytes") < metric(text, "nv_cpu_memory_total_bytes")

    compiled = metric(text, "opserve_plans_compiled_total")
    caller.y(ODD_NAME, row(0).reshape(2, 2))
    assert metric(server.scrape(), "opserve_plans_compiled_total") == compiled
    caller.y(ODD_NAME, row(0, 7))
    assert metric(server.scrape(), "opserve_plans_compiled_total") == compiled + 1

    caller.client.unload_model(ODD_NAME)
    assert "model=" not in server.scrape()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_json_logs_keep_a_callers_text_as_text(start, transport):
    server = start("--load-model=versions", "--log-format=json", "--log-verbose=1", "--id=x")
    caller, text = Caller(transport, server), 'é"\n{"level": "error"}\x1b[2J\u2028'
    caller.y("versions", row(0), request_id=text)
    with caller.fails("NOT_FOUND", "model"):
        caller.y(text, row(0), headers={"x-request-id": "from a proxy"})
    assert server.stop() == 0
    lines = [json.loads(line) for line in server.log_file.read_text().splitlines()]
    assert [(n["request_id"], n["model"], n["code"]) for n in lines if "request_id" in n] == [
        (text, "versions", "OK"),
        ("from a proxy", text, "NOT_FOUND"),
    ]
    assert [n["message"] for n in lines if n["level"] == "warning"] == ["--id has no effect"]


def test_text_logs_have_a_line_for_each_request(start):
    server = start("--log-level=debug")
    assert server.rest("/v2/models/a%0Ab%1B/infer", {"id": "c\nd"}).status == 404
    *_, line = server.log_file.read_text().splitlines()
    assert r'request "c\nd"' in line and r'model "a\nb\x1b"' in line


def raw_call(server, method):
    with grpc.insecure_channel(server.grpc) as channel:
        return channel.unary_unary(method)(b"")


def test_the_native_api_can_be_turned_off(start, server):
    assert raw_call(server, "/opserve.v1.OpService/GetServerInfo")
    bare = start("--load-model=versions", "--disable-native-api")
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED\n.*--disable-native-api"):
        raw_call(bare, "/opserve.v1.OpService/GetServerInfo")
    assert raw_call(bare, "/grpc.health.v1.Health/Check") == b"\x08\x01"  # SERVING
    assert_array_equal(Caller("grpc", bare).y("versions", row(0)), row(0) + 2)


def test_a_broken_model_can_be_made_to_count(start):
    server = start("--load-model=broken", "--strict-readiness=true")
    assert server.rest("/v2/health/live").status == 200
    assert server.rest("/v2/health/ready").status == 400
    with pytest.raises(AssertionError, match="--exit-on-error.*broken"):
        start("--load-model=broken", "--exit-on-error=true")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_sigterm_lets_a_request_finish(start, transport):
    server = start("--exit-timeout-secs=300")
    config = {"max_batch_size": 8, "dynamic_batching": {"max_queue_delay_microseconds": 10**6}}
    Caller("grpc", server).client.load_model("batched", config=json.dumps(config))
    pending = {"name": "nv_inference_pending_request_count", "model": "batched", "version": "1"}
    with ThreadPoolExecutor() as pool:
        y = pool.submit(lambda: Caller(transport, server).y("batched", row(0)))
        while not y.done() and not metric(server.scrape(), **pending):
            time.sleep(0.01)
        assert server.stop() == 0
    assert_array_equal(y.result(), row(0) + 1)


@pytest.mark.parametrize("flag", ["--http-port", "--metrics-port"])
def test_a_port_that_another_server_has_is_an_error(program, server, tmp_path, flag):
    port = server.http.partition(":")[2]
    command = [program, "--grpc-port=0", f"--unix-socket={tmp_path}/s", f"{flag}={port}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 3
    assert f"{server.http}: the port is taken" in done.stderr


def test_a_busy_default_port_is_only_a_warning(models, tmp_path):
    host, log = "127.0.80.1", tmp_path / "log"  # Apart from any real server's 8000.
    flags = [f"--model-repository={models}", f"--address={host}", "--metrics-port=0"]
    with socket.socket() as holder, reserved_port() as port:
        with suppress(OSError):  # Then it is busy already.
            holder.bind((host, 8000))
        with serve(*flags, f"--grpc-port={port}", log_file=log, defaults=False):
            assert f"going on without REST on {host}:8000" in log.read_text()


def test_only_the_named_listener_opens(tmp_path):
    for name, purpose, others in [("grpc", "gRPC", []), ("http", "REST", ["--grpc-port=0"])]:
        log = tmp_path / "log"
        with (
            reserved_port() as port,
            serve(f"--{name}-port={port}", *others, log_file=log, defaults=False),
        ):
            socket.create_connection((HOST, port)).close()
            assert log.read_text().endswith(f" is ready: {purpose} on {HOST}:{port}\n")
