"""Stopping, restarting, and connections that grow old."""

import http.client
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from opserve import messages as pb
from tritonclient.grpc import service_pb2 as triton

from tests.server.access.calling import (
    CHECK,
    INFERENCE,
    JSON_REQUEST,
    NOT_SERVING,
    REFLECTION,
    SERVING,
    WATCH,
    connect,
    infer_request,
    is_listening,
    pending,
    refused,
    tensor,
    y_of,
)
from tests.support.server import PATIENCE_SECONDS, eventually, exchange

X = np.array([[1, 2]], np.float32)
# Longer than any test waits, so an exit shows that the server did not wait for it.
FOR_EVER = 3600


def test_sigterm_lets_eight_seconds_of_requests_finish(start, caller, models):
    server = start(models)
    user, stream = caller(server), caller(server).open(f"{INFERENCE}/ModelStreamInfer")
    with ThreadPoolExecutor(8) as pool:
        calls = [
            user.start(f"{INFERENCE}/ModelInfer", infer_request("slow", X + i)) for i in range(8)
        ]
        posts = [pool.submit(user.rest, "/v2/models/slow/infer", JSON_REQUEST) for _ in range(8)]
        for _ in range(8):
            stream.send(infer_request("slow", X))
        eventually(lambda: pending(server) == 24 or calls[0].done())
        server.process.terminate()
        for _ in range(8):
            reply = triton.ModelStreamInferResponse.FromString(stream.receive()).infer_response
            assert y_of(reply.SerializeToString()).tolist() == [2, 3]
        assert [y_of(call.result())[0] for call in calls] == list(range(2, 10))
        assert [post.result().json()["outputs"][0]["data"] for post in posts] == [[2, 3]] * 8
    assert server.wait() == 0


def test_it_serves_on_while_not_ready_until_a_second_signal(start, caller, models):
    server = start(models, f"--drain-delay={FOR_EVER}")
    watch = caller(server).open(WATCH).send(b"")
    assert watch.receive() == SERVING
    server.process.terminate()
    assert watch.receive() == NOT_SERVING
    eventually(lambda: "stopping" in server.log())

    newcomer = caller(server)
    assert newcomer.call(CHECK) == NOT_SERVING
    assert newcomer.call(f"{INFERENCE}/ServerReady") == b""  # False.
    for address in (server.http, server.metrics):
        assert exchange(address, "/v2/health/ready").status == 400
        assert exchange(address, "/v2/health/live").status == 200
    assert newcomer.infer("plus", X).tolist() == [2, 3]
    reply = newcomer.rest("/v2/models/plus/infer", JSON_REQUEST)
    assert (reply.status, reply.headers["Connection"]) == (200, "close")
    assert server.stop(signal.SIGINT) == 0


def test_what_is_idle_does_not_hold_up_the_exit(start, caller, models):
    server = start(models, f"--exit-timeout-secs={FOR_EVER}")
    user = caller(server)
    inference = user.open(f"{INFERENCE}/ModelStreamInfer").send(infer_request("plus", X))
    reflection, watch = user.open(REFLECTION).send(b"\x3a\x00"), user.open(WATCH).send(b"")
    for stream in (inference, reflection, watch):
        stream.receive()
    ops = user.open_ops()
    with (
        closing(http.client.HTTPConnection(server.http)) as kept_alive,
        connect(server.grpc),
        connect(server.http) as halfway,
    ):
        halfway.sendall(b"GET /v2 HT")
        kept_alive.request("GET", "/v2")
        kept_alive.getresponse().read()
        assert server.stop() == 0
    assert watch.receive() == NOT_SERVING
    for stream in (ops, inference, reflection):
        # gRPC may close the connection before it has sent the last stream's own message.
        with refused("UNAVAILABLE", "shutting down|Server shutdown"):
            stream.receive()


def test_a_drain_closes_the_ports_and_keeps_the_probes(start, caller, models):
    server = start(models, f"--exit-timeout-secs={FOR_EVER}")
    call = caller(server).start(f"{INFERENCE}/ModelInfer", infer_request("pairs", X))
    eventually(lambda: pending(server) == 1)
    server.process.terminate()
    eventually(lambda: not is_listening(server.grpc) and not is_listening(server.http))
    assert exchange(server.metrics, "/v2/health/live").status == 200
    call.cancel()
    assert server.wait() == 0


def test_a_drain_has_a_limit(start, caller, models):
    server = start(models, "--exit-timeout-secs=1")
    wide = np.ones((1, 3))  # So that the two are no pair.
    call = caller(server).start(f"{INFERENCE}/ModelInfer", infer_request("pairs", wide))
    with ThreadPoolExecutor() as pool:
        post = pool.submit(server.rest, "/v2/models/pairs/infer", JSON_REQUEST)
        eventually(lambda: pending(server) == 2)
        assert server.stop() == 0
        assert isinstance(post.exception(), ConnectionError)
    assert call.code().name == "UNAVAILABLE"


def test_sigterm_during_the_start(start, tmp_path):
    os.mkfifo(tmp_path / "tokens")
    server = start(f"--token-file={tmp_path}/tokens", ready=False)
    with open(tmp_path / "tokens", "w"):  # The server has opened it, and waits for its end.
        assert server.stop() == 0


def test_sigterm_as_pid_1(start):
    alone = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run(" ".join([*alone, "true"]), shell=True, capture_output=True).returncode != 0:
        pytest.skip("this machine allows no PID namespace")
    server = start(prefix=alone)
    child = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().strip()
    assert f"NSpid:\t{child}\t1\n" in Path(f"/proc/{child}/status").read_text()
    os.kill(int(child), signal.SIGTERM)
    assert server.wait() == 0


def test_after_a_restart_an_old_handle_says_so(start, caller):
    def store(user, values):
        session = user.native("CreateSession").session_id
        made = user.native("CreateTensor", session_id=session, tensor=tensor(values))
        return {"session_id": session, "id": made.tensor.id}

    first = start()
    old = store(caller(first), X)
    first.kill()
    user = caller(start(f"--grpc-port={first.grpc.partition(':')[2]}"))
    new = store(user, X + 1)
    assert new["id"] == old["id"]
    with refused("NOT_FOUND", "has restarted", "SESSION_EXPIRED"):
        user.native("GetTensor", **old)
    user.native("DeleteSession", session_id=new["session_id"])
    with refused("NOT_FOUND", "lease ran out, it was deleted", "SESSION_EXPIRED"):
        user.native("GetTensor", **new)


def sockets_of(server):
    links = set()
    for descriptor in Path(f"/proc/{server.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links.add(os.readlink(descriptor))
    return {link for link in links if link.startswith("socket:")}


def test_an_old_grpc_connection_loses_no_call_and_no_handle(start, caller, models):
    server = start(models, "--max-connection-age=1")
    seen = sockets_of(server)
    listening = len(seen)
    user = caller(server)
    session = user.native("CreateSession").session_id
    held = user.native("CreateTensor", session_id=session, tensor=tensor(X)).tensor.id
    stream = user.open_ops()
    waiting = user.start(f"{INFERENCE}/ModelInfer", infer_request("pairs", X))

    def has_reconnected_twice():
        assert user.native("GetTensor", session_id=session, id=held).tensor.data == X.tobytes()
        seen.update(sockets_of(server))
        return len(seen) >= listening + 3

    eventually(has_reconnected_twice)
    assert user.infer("pairs", X + 1).tolist() == [3, 4]
    assert y_of(waiting.result()).tolist() == [2, 3]
    entry = {
        "op": {"session_id": session, "op": "ReLU", "inputs": [{"id": held}]},
        "output_ids": [1],
    }
    reply = stream.send(pb.RunOpsRequest(entries=[entry])).receive()
    assert pb.RunOpsResponse.FromString(reply).outcomes[0].result.outputs[0].id == 1


def test_an_old_http_connection_ends_with_a_reply(start):
    server = start("--max-connection-age=0.3")
    with closing(http.client.HTTPConnection(server.http, timeout=PATIENCE_SECONDS)) as connection:

        def is_told_to_close():
            connection.request("GET", "/v2")
            response = connection.getresponse()
            assert b"opserve" in response.read()
            return response.will_close

        for _ in range(2):
            eventually(is_told_to_close)
