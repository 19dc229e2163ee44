"""Every copy of a REST body, and every reply, is counted before it is made."""

import base64
import gzip
import http.client
import json
import re
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from tritonclient.grpc import service_pb2 as triton

from tests.server.access.calling import (
    ALICE,
    BOB,
    CHECK,
    INFERENCE,
    SERVING,
    connect,
    error_on,
    infer_request,
    pending,
    refused,
)
from tests.support.models import add_model, model_bytes, node
from tests.support.process import peak_bytes
from tests.support.server import PATIENCE_SECONDS, eventually

MIB = 1 << 20
PLUS, WIDE = "/v2/models/plus/infer", "/v2/models/wide/infer"
JSON_LENGTH = "Inference-Header-Content-Length"
ROW = np.arange(MIB // 4, dtype=np.float32)[None]
BINARY = {"parameters": {"binary_data_output": True}}


def widening():
    """Each row of x, a single number, is added to ROW. So y has a MiB for each."""
    nodes = [node("Add", ["x", "row"], ["y"])]
    return model_bytes(nodes, {"x": ["n", 1]}, {"y": ["n", ROW.size]}, row=ROW)


@pytest.fixture
def models(models, tmp_path):
    add_model(tmp_path / "models", "wide", "max_batch_size: 0", widening())
    return models


def asking_for(mebibytes):
    x = {"name": "x", "datatype": "FP32", "shape": [mebibytes, 1], "data": [0] * mebibytes}
    return {"inputs": [x]}


def binary_part(reply, decode=bytes):
    assert reply.status == 200, reply.body
    return np.frombuffer(decode(reply.body), np.float32, offset=int(reply.headers[JSON_LENGTH]))


@contextmanager
def growing_by_less_than(mebibytes, server):
    before = peak_bytes(server.pid)
    yield
    assert peak_bytes(server.pid) - before < mebibytes << 20


@contextmanager
def all_bytes_taken(server, user):
    """Of a server with 2 MiB in flight."""
    holder = user.start(f"{INFERENCE}/ModelInfer", infer_request("pairs", np.tile(ROW, 2)))
    eventually(lambda: pending(server) == 1)
    yield
    holder.cancel()


def assert_has_no_room(reply):
    assert reply.status == 503, reply.body[:200]
    assert "--max-bytes-in-flight" in reply.json()["error"]


def test_json_tensors_take_no_tree(start, models):
    server, rows = start(models), 2 * MIB
    x = {"data": [[1]] * rows, "shape": [rows, 1], "datatype": "FP32", "name": "x"}
    body = json.dumps({"inputs": [x]} | BINARY, separators=(",", ":")).encode()
    with growing_by_less_than(200, server), ThreadPoolExecutor() as pool:
        for reply in pool.map(server.rest, [PLUS] * 3, [body] * 3):
            assert np.array_equal(binary_part(reply), np.full(rows, 2))


@pytest.mark.parametrize(
    "member",
    [b"[" + b"{}," * 3 * MIB + b"0]", b'"' + b"a" * 24 * MIB + b'"', b"1." + b"1" * 24 * MIB],
    ids=["values", "string", "number"],
)
def test_the_rest_of_the_json_is_counted(start, models, member):
    server = start(models, "--max-bytes-in-flight=32MiB", "--memory-limit=32MiB")
    for path in (PLUS, "/v2/repository/index"):
        with growing_by_less_than(150, server):
            assert_has_no_room(server.rest(path, b'{"other":' + member + b"}"))
    assert server.rest(WIDE, asking_for(1)).status == 200


def test_the_rest_of_the_json_has_a_limit(start, models):
    reply = start(models).rest(PLUS, b'{"other":[' + b"0," * 2 * MIB + b"0]}")
    assert reply.status == 413
    assert "256 MiB once parsed" in reply.json()["error"]


@pytest.mark.parametrize(
    ("cause", "body"),
    [
        ("at line 16777217, column 1", b"{" + b"\n" * 16 * MIB + b"x"),
        ("unexpected ']'", b'{"inputs":[{"data":[' + b"true," * 4 * MIB + b"]}]}"),
        (
            'element 4194304 of input "x" must be a number, got null',
            b'{"inputs":[{"name":"x","datatype":"FP16","shape":[],"data":['
            + b"NaN," * 4 * MIB
            + b"null]}]}",
        ),
    ],
    ids=["white space", "comma", "null"],
)
def test_a_mistake_at_the_end_of_a_large_body_is_named(start, models, cause, body):
    server = start(models, "--max-bytes-in-flight=32MiB", "--memory-limit=32MiB")
    with growing_by_less_than(100, server):
        reply = server.rest(PLUS, body)
    assert reply.status == 400
    assert cause in reply.json()["error"]


@pytest.mark.parametrize("slash", ["/", r"\/", r"\u002F"])
def test_an_uploaded_file_is_not_charged_as_a_tree(start, models, slash):
    flags = ["--max-bytes-in-flight=4MiB", "--memory-limit=16MiB", "--model-control-mode=explicit"]
    server = start(models, *flags)
    file = base64.b64encode(widening()).decode()
    assert "/" in file
    body = {"parameters": {"config": '{"max_batch_size": 0}', "file:1/model.onnx": file}}
    text = json.dumps(body).replace(file, file.replace("/", slash))
    assert server.rest("/v2/repository/models/wide/load", text.encode()).json() == {}
    assert np.array_equal(binary_part(server.rest(WIDE, asking_for(1) | BINARY)), ROW[0])


def test_a_binary_reply_is_sent_from_its_tensor(start, models):
    server = start(models, "--max-bytes-in-flight=16MiB", "--memory-limit=160MiB")
    with growing_by_less_than(200, server):
        # There is no room to compress it.
        reply = server.rest(WIDE, asking_for(128) | BINARY, {"Accept-Encoding": "gzip"})
    assert "Content-Encoding" not in reply.headers
    assert (binary_part(reply).reshape(128, -1) == ROW).all()


def test_large_replies_are_whole_in_every_form(start, models):
    server, headers = start(models), {"Accept-Encoding": "gzip"}
    expected = np.tile(ROW[0], 2)
    reply = server.rest(WIDE, asking_for(2) | BINARY, headers)
    assert np.array_equal(binary_part(reply, gzip.decompress), expected)
    text = gzip.decompress(server.rest(WIDE, asking_for(2), headers).body)
    assert text == server.rest(WIDE, asking_for(2)).body
    assert json.loads(text)["outputs"][0]["data"] == expected.tolist()
    outputs = [{"name": "y", "parameters": {"classification": 10_000}}]
    (best,) = server.rest(WIDE, asking_for(1) | {"outputs": outputs}).json()["outputs"]
    assert best["data"] == [f"{i}.000000:{i}" for i in range(ROW.size - 1, -1, -1)[:10_000]]


@pytest.mark.parametrize(
    ("mebibytes", "parameters"),
    [(64, {"binary_data": True}), (64, {}), (8, {"classification": 2 * MIB})],
    ids=["binary", "JSON", "classes"],
)
def test_a_rest_reply_without_room_is_never_made(start, caller, models, mebibytes, parameters):
    server = start(models, "--max-bytes-in-flight=2MiB")
    body = asking_for(mebibytes) | {"outputs": [{"name": "y", "parameters": parameters}]}
    with all_bytes_taken(server, caller(server)), growing_by_less_than(110, server):
        reply = server.rest(WIDE, body)
    assert_has_no_room(reply)
    assert "reply was dropped" in reply.json()["error"]


def assert_both_methods_refuse(user, mebibytes, cause, reason):
    request = infer_request("wide", np.zeros((mebibytes, 1)))
    request.id = "large"
    with refused("RESOURCE_EXHAUSTED", cause, reason):
        user.call(f"{INFERENCE}/ModelInfer", request)
    stream = user.open(f"{INFERENCE}/ModelStreamInfer").send(request)
    reply = triton.ModelStreamInferResponse.FromString(stream.receive())
    assert re.search(cause, reply.error_message)
    assert reply.infer_response.id == "large"
    request = infer_request("plus", np.ones((1, 1)))
    request.id = "small"
    reply = triton.ModelStreamInferResponse.FromString(stream.send(request).receive())
    assert (reply.error_message, reply.infer_response.id) == ("", "small")
    unary = user.call(f"{INFERENCE}/ModelInfer", request)
    assert triton.ModelInferResponse.FromString(unary).id == "small"


def test_a_grpc_reply_without_room_is_never_made(start, caller, models):
    server = start(models, "--max-bytes-in-flight=2MiB")
    user = caller(server)
    with all_bytes_taken(server, user), growing_by_less_than(230, server):
        assert_both_methods_refuse(user, 128, "reply.*--max-bytes-in-flight", "OUT_OF_MEMORY")


def test_a_grpc_reply_over_the_limit_is_never_made(start, caller, models):
    server = start(models, "--max-bytes-in-flight=256MiB")
    with growing_by_less_than(460, server):
        assert_both_methods_refuse(caller(server), 256, "over gRPC's limit", "LIMIT_EXCEEDED")


@pytest.mark.parametrize("form", [BINARY, {}], ids=["binary", "JSON"])
def test_a_slow_readers_reply_stays_counted(start, caller, models, tokens, form):
    server = start(models, tokens, "--max-bytes-in-flight=16MiB")
    alice, bob = caller(server, ALICE), caller(server, BOB)
    small = asking_for(1) | BINARY
    with closing(http.client.HTTPConnection(server.http, timeout=PATIENCE_SECONDS)) as slow:
        slow.request("POST", WIDE, json.dumps(asking_for(32 if form else 16) | form), alice.headers)
        response = slow.getresponse()
        assert response.status == 200
        assert_has_no_room(alice.rest(WIDE, small))
        assert bob.rest(WIDE, small).status == 200
        response.read()
        eventually(lambda: alice.rest(WIDE, small).status == 200)


def test_slow_uploads_shut_out_nobody_else(start, caller, models, tokens):
    server = start(models, tokens, "--max-bytes-in-flight=16MiB")
    head = f"POST {PLUS} HTTP/1.1\r\nAuthorization: Bearer {ALICE}\r\nContent-Length: {9 * MIB}"
    with ExitStack() as stack:
        uploads = [stack.enter_context(connect(server.http)) for _ in range(40)]
        for upload in uploads:
            upload.sendall(f"{head}\r\n\r\n".encode() + bytes(MIB))
        # Three quarters of the limit hold twelve of them.
        eventually(lambda: len(select.select(uploads, [], [], 0)[0]) >= 28)
        status, message = error_on(select.select(uploads, [], [], 0)[0][0])
        assert (status, "kept for others" in message) == (503, True)

        bob = caller(server, BOB)
        assert np.array_equal(bob.infer("plus", ROW), ROW[0] + 1)
        x = {"name": "x", "datatype": "FP32", "shape": [1, 10**5], "data": [1] * 10**5}
        assert bob.rest(PLUS, {"inputs": [x]}).status == 200
        assert caller(server).call(CHECK) == SERVING
        assert server.rest("/v2/health/ready").status == 200


def test_binary_floats_that_would_hardly_shrink_go_as_they_are(start, models, tmp_path):
    noise = np.random.default_rng(0).standard_normal(ROW.shape, np.float32)
    nodes = [node("Mul", ["x", "row"], ["y"])]
    model = model_bytes(nodes, {"x": ["n", 1]}, {"y": ["n", ROW.size]}, row=noise)
    add_model(tmp_path / "models", "noise", "max_batch_size: 0", model)
    server, path = start(models), "/v2/models/noise/infer"
    request = asking_for(1) | BINARY
    zeros = server.rest(path, request, {"Accept-Encoding": "gzip"})
    assert not binary_part(zeros, gzip.decompress).any()
    request["inputs"][0]["data"] = [1]
    reply = server.rest(path, request, {"Accept-Encoding": "gzip"})
    assert "Content-Encoding" not in reply.headers
    assert np.array_equal(binary_part(reply), noise[0])
