"""Connections, calls and bytes are bounded, and no caller can hold them for ever."""

import gzip
import json
import os
import re
import resource
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
from opserve import messages as pb

from tests.server.access.calling import (
    ALICE,
    BOB,
    CHECK,
    INFERENCE,
    JSON_REQUEST,
    OPS,
    SERVING,
    WATCH,
    connect,
    error_on,
    infer_request,
    pending,
    refused,
    y_of,
)
from tests.server.access.links import RawConnection, prefix
from tests.support.process import peak_bytes
from tests.support.server import eventually

INFER = f"{INFERENCE}/ModelInfer"
MEBIBYTE = np.ones((1, 1 << 18), np.float32)


def assert_probes_answer(newcomer):
    for method in (CHECK, f"{INFERENCE}/ServerLive", f"{INFERENCE}/ServerReady"):
        assert newcomer.call(method) == SERVING
    assert newcomer.rest("/v2/health/ready").status == 200


def is_served(user):
    return user.start(f"{OPS}/GetServerInfo").code().name == "OK"


def zeros(user, count):
    session = user.native("CreateSession").session_id
    recipe = {"dtype": "uint8", "shape": [count], "init": {"kind": "zero"}}
    made = user.native("CreateTensor", session_id=session, tensor=recipe)
    return {"session_id": session, "id": made.tensor.id}


def test_calls(start, caller):
    server = start("--max-calls=4")
    user = caller(server)
    streams = [user.open_ops() for _ in range(4)]
    with refused("RESOURCE_EXHAUSTED", "limit of 4 running calls.*--max-calls", "QUEUE_FULL"):
        user.native("GetServerInfo")
    assert_probes_answer(caller(server))
    streams[0].close()
    eventually(lambda: is_served(user))


@pytest.mark.parametrize("flag", ["--max-calls", "--max-connections"])
def test_one_owner_leaves_some_for_the_next(start, caller, tokens, flag):
    server = start(tokens, f"{flag}=4")
    for _ in range(3):
        caller(server, ALICE).open_ops()
    with refused("RESOURCE_EXHAUSTED", f"kept for others.*{flag}", "QUEUE_FULL"):
        caller(server, ALICE).open_ops()
    caller(server, BOB).open_ops()
    assert_probes_answer(caller(server))


@pytest.mark.parametrize("flag", ["--max-calls", "--max-connections"])
def test_a_full_server_still_renews_and_deletes(start, caller, flag):
    server = start(f"{flag}=4")
    user = caller(server)
    made = zeros(user, 1)
    for _ in range(4):
        caller(server).open_ops()
    assert not is_served(user)
    session = {"session_id": made["session_id"]}
    user.native("RenewSession", **session)
    user.native("DeleteTensors", **session, ids=[made["id"]])
    user.native("DeleteSession", **session)
    with refused("NOT_FOUND"):
        user.native("RenewSession", **session)


def test_silent_probes_are_few_and_soon_ended(start, caller):
    server = start()
    hog = caller(server)
    probes = [hog.open(CHECK).call for _ in range(400)]
    assert_probes_answer(caller(server))
    endings = {(probe.code().name, "probe" in probe.details()) for probe in probes}
    assert endings == {("RESOURCE_EXHAUSTED", True), ("DEADLINE_EXCEEDED", True)}


def test_strangers_take_nothing_from_owners(start, caller, tokens):
    server = start(tokens, "--max-calls=1", "--max-connections=1")
    stranger = caller(server)
    for _ in range(32):
        assert stranger.open(WATCH).receive() == SERVING
    with refused("RESOURCE_EXHAUSTED", "limit of 32 health watches"):
        stranger.open(WATCH).receive()
    assert_probes_answer(stranger)
    assert is_served(caller(server, ALICE))


def test_http_connections_in_use(start, caller, models):
    server = start(models, "--max-connections=1")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.rest, "/v2/models/pairs/infer", JSON_REQUEST)
        eventually(lambda: pending(server) == 1)
        reply = server.rest("/v2")
        assert reply.status == 503
        assert "--max-connections" in reply.json()["error"]
        assert_probes_answer(caller(server))
        caller(server).infer("pairs", np.ones((1, 2)))
        assert waiting.result().status == 200


@pytest.mark.parametrize("port", ["grpc", "http", "metrics"])
def test_idle_connections_give_way_and_busy_ones_stay(start, caller, port):
    server = start("--max-connections=4")
    stream = caller(server).open_ops()
    with ExitStack() as stack:
        idle = {stack.enter_context(connect(getattr(server, port))) for _ in range(200)}

        def are_few_enough():
            for connection in select.select(idle, [], [], 0)[0]:
                if not connection.recv(1000):
                    idle.remove(connection)
            return len(idle) <= 4 + 64

        eventually(are_few_enough)
        assert len(idle) >= 32
        assert_probes_answer(caller(server))
        assert "opserve_sessions" in server.scrape()
    assert stream.send(pb.RunOpsRequest(entries=[{}])).receive()


def test_bytes_in_flight(start, caller, models):
    server = start(models, "--max-bytes-in-flight=1500KiB")
    user = caller(server)
    large = zeros(user, 1 << 20)
    assert user.infer("plus", np.tile(MEBIBYTE, 3)).sum() == 2 * 3 * MEBIBYTE.size  # It is alone.
    eventually(
        lambda: user.start(INFER, infer_request("none", MEBIBYTE)).code().name == "NOT_FOUND"
    )
    holder = user.start(INFER, infer_request("pairs", MEBIBYTE))
    eventually(lambda: pending(server) == 1)

    with refused("RESOURCE_EXHAUSTED", "1536000 bytes.*--max-bytes-in-flight", "QUEUE_FULL"):
        user.infer("plus", MEBIBYTE)
    with refused("RESOURCE_EXHAUSTED", "reply.*--max-bytes-in-flight", "OUT_OF_MEMORY"):
        user.native("GetTensor", **large)
    reply = server.rest("/v2/models/plus/infer", 2 * MEBIBYTE.tobytes())  # Too much to borrow.
    assert reply.status == 503
    assert "--max-bytes-in-flight" in reply.json()["error"]
    assert user.infer("plus", np.ones((1, 2))).tolist() == [2, 2]
    assert_probes_answer(caller(server))

    # A stream waits for room.
    stream = user.open(f"{INFERENCE}/ModelStreamInfer").send(infer_request("plus", MEBIBYTE))
    holder.cancel()
    assert len(stream.receive()) > MEBIBYTE.nbytes


def test_an_inference_may_be_as_large_as_the_bytes_in_flight(start, caller, models):
    x = np.arange(75 * 10**6, dtype=np.float32)[None]  # 300 MB.
    server = start(models, "--max-bytes-in-flight=320MiB")
    user = caller(server)
    assert np.array_equal(user.infer("plus", x), x[0] + 1)
    with refused("RESOURCE_EXHAUSTED", "limit of 256 MiB", "LIMIT_EXCEEDED"):
        user.call(f"{OPS}/RunOp", x.tobytes())
    with refused("RESOURCE_EXHAUSTED", str(280 << 20)):
        caller(start(models, "--max-bytes-in-flight=280MiB")).infer("plus", x)


def test_large_headers_pass_on_both_transports(start, caller):
    user = caller(start())
    user.headers |= {"cookie": "%41" * 4000, "x-gateway": "a" * 30_000}
    assert all(is_served(user) for _ in range(20))
    assert user.rest("/v2").status == 200
    user.headers["x-more"] = "a" * 30_000
    assert not is_served(user)
    assert user.rest("/v2").status == 400


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (f"{OPS}/RunOp", lambda: pb.RunOpRequest(inputs=[{}]).SerializeToString() * 10**7),
        (f"{OPS}/RunOps", lambda: pb.RunOpsRequest(entries=[{}]).SerializeToString() * 10**7),
        (f"{OPS}/DeleteTensors", lambda: b"\x12\x80\x80\x80\x14" + bytes(40 << 20)),
        (INFER, lambda: b"\xf8\x07\x00" * 10**7),
    ],
    ids=["messages", "in a stream", "packed numbers", "unknown fields"],
)
def test_a_message_that_would_swell_is_not_parsed(start, caller, method, message):
    server = start()
    before = peak_bytes(server.pid)
    with refused("RESOURCE_EXHAUSTED", "once parsed.*256 MiB", "LIMIT_EXCEEDED"):
        caller(server).call(method, message())
    assert peak_bytes(server.pid) - before < 200 << 20


@pytest.mark.parametrize("algorithm", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_inflated_only_within_the_limit(start, caller, models, algorithm):
    server = start(models, "--max-bytes-in-flight=256MiB")
    infer = caller(server).channel.unary_unary(f"/{INFER}")
    # The first would grow, so it travels as it is.
    for x in (np.array([[1.5]], np.float32), np.ones((1, 100), np.float32), MEBIBYTE):
        reply = infer(infer_request("plus", x).SerializeToString(), compression=algorithm)
        assert np.array_equal(y_of(reply), x[0] + 1)
    before = peak_bytes(server.pid)
    with refused("RESOURCE_EXHAUSTED", "inflates.*256 MiB", "LIMIT_EXCEEDED"):
        infer(bytes(300 << 20), compression=algorithm)
    with refused("RESOURCE_EXHAUSTED", "once parsed", "LIMIT_EXCEEDED"):
        infer(b"\xf8\x07\x00" * 10**7, compression=algorithm)
    assert peak_bytes(server.pid) - before < 100 << 20


def exchange_compressed(server, method, body):
    """Returns the frames of the answer. No client library would send these bodies."""
    with closing(RawConnection(server.grpc)) as connection:
        stream = connection.open(method, {"grpc-encoding": "gzip"})
        connection.send(stream, prefix(len(body), is_compressed=True) + body, is_last=True)
        return connection.answer(stream)


def test_compressed_data_must_be_whole(start):
    server, whole = start(), gzip.compress(pb.ListOpsRequest().SerializeToString())
    assert b"MaxPool" in exchange_compressed(server, f"{OPS}/ListOps", whole)
    for body in (whole[:-8], whole[:-1] + b"\1", whole + b"more", b"j"):
        assert b"not a valid" in exchange_compressed(server, f"{OPS}/ListOps", body)


def test_a_reply_without_room_is_never_made(start, caller, models):
    server = start(models, "--max-bytes-in-flight=2MiB")
    user = caller(server)
    large = zeros(user, 200 << 20)
    holder = user.start(INFER, infer_request("pairs", MEBIBYTE))
    eventually(lambda: pending(server) == 1)
    before = peak_bytes(server.pid)
    with refused("RESOURCE_EXHAUSTED", "reply.*--max-bytes-in-flight", "OUT_OF_MEMORY"):
        user.native("GetTensor", **large)
    assert peak_bytes(server.pid) - before < 100 << 20
    holder.cancel()


def test_streams_share_a_bounded_number_of_threads(start, caller, models):
    server = start(models, "--max-calls=4")
    stream = caller(server).open(f"{INFERENCE}/ModelStreamInfer")
    for width in range(1, 21):  # No two are a pair, so each waits.
        stream.send(infer_request("pairs", np.ones((1, width))))
    eventually(lambda: pending(server) >= 5)
    assert_probes_answer(caller(server))
    assert pending(server) == 5


@pytest.mark.parametrize("method", ["RunOp", "UploadTensor"])
def test_a_stalled_grpc_request_is_ended(start, caller, method):
    user = caller(start("--transfer-timeout=1"))
    header = {
        "session_id": zeros(user, 1)["session_id"],
        "tensor": {"dtype": "uint8", "shape": [2]},
    }
    stalled = user.open(f"{OPS}/{method}")
    if method == "UploadTensor":
        stalled.send(pb.UploadTensorRequest(header=header, chunk=b"1"))
    with refused("DEADLINE_EXCEEDED", "--transfer-timeout"):
        stalled.receive()


def test_a_download_that_is_not_read_gives_up_its_place(start, caller):
    server = start("--max-calls=3", "--transfer-timeout=2")
    user = caller(server)
    large = zeros(user, 200 << 20)
    stalled = caller(server).open(f"{OPS}/DownloadTensor").send(pb.DownloadTensorRequest(**large))
    stalled.receive()
    user.open_ops()
    user.open_ops()
    eventually(lambda: is_served(user))
    with pytest.raises(grpc.RpcError):
        list(stalled.call)


def test_a_silent_stream_is_not_a_stall(start, caller):
    user = caller(start("--transfer-timeout=0.2"))
    silent = user.open_ops()
    assert user.open(f"{OPS}/RunOp").call.code().name == "DEADLINE_EXCEEDED"
    assert silent.send(pb.RunOpsRequest(entries=[{}])).receive()


def test_a_body_that_trickles_in_is_cut_off(start):
    server = start("--transfer-timeout=1")
    with connect(server.http) as connection:
        connection.sendall(b"POST /v2/repository/index HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n")
        eventually(lambda: select.select([connection], [], [], 0)[0] or not connection.send(b" "))
        status, message = error_on(connection)
    assert status == 408
    assert "--transfer-timeout" in message


def test_an_http_reply_that_is_not_read_gives_up_its_place(start, models):
    server = start(models, "--transfer-timeout=3", "--max-connections=1")
    x = {"name": "x", "datatype": "FP32", "shape": [1, 1 << 23]}
    head = json.dumps(
        {
            "inputs": [x | {"parameters": {"binary_data_size": 4 << 23}}],
            "parameters": {"binary_data_output": True},
        }
    )
    with connect(server.http) as connection:
        connection.sendall(
            f"POST /v2/models/plus/infer HTTP/1.1\r\nContent-Length: {len(head) + (4 << 23)}\r\n"
            f"Inference-Header-Content-Length: {len(head)}\r\n\r\n{head}".encode()
            + bytes(4 << 23)
        )
        assert connection.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: server.rest("/v2").status == 200)


def test_a_malformed_request_names_its_type(start, caller):
    user = caller(start())
    for method in ("RunOp", "RunOps", "UploadTensor"):
        with refused("INVALID_ARGUMENT", f"opserve.v1.{method}Request", "INVALID_REQUEST"):
            user.call(f"{OPS}/{method}", b"\xff\xff")


def test_defaults_follow_the_processs_own_limits(start, caller):
    def confine():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1000))

    server = start(preexec_fn=confine)
    assert caller(server).native("GetServerInfo").limits["max_connections"] == 250
    assert re.search(r"cpu: .*\b1 thread", server.log())
