"""REST as people write it by hand, rightly and wrongly."""

import gzip
import http.client
import json
import zlib
from contextlib import ExitStack, closing

import numpy as np
import pytest

from tests.support.server import PATIENCE_SECONDS

INFER = "/v2/models/versions/infer"
JSON_LENGTH = "Inference-Header-Content-Length"


def request(**changes):
    tensor = {"name": "x", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4.5]}
    return {"inputs": [tensor | changes]}


def encoded(**changes):
    return json.dumps(request(**changes)).encode()


def data_of(reply):
    assert reply.status == 200, reply.body
    return reply.json()["outputs"][0]["data"]


def test_json_in_and_out(server):
    assert server.rest(INFER, request() | {"id": 'NaN "1"'}).json() == {
        "model_name": "versions",
        "model_version": "2",
        "id": 'NaN "1"',
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [2, 2], "data": [3, 4, 5, 6.5]}],
    }


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (encoded(data=[[1, 2], [3, 4.5]]), {}),
        (json.dumps(request(), sort_keys=True).encode(), {}),
        (encoded(data=[[], 1, [[2], 3], [4.5]]).replace(b"data", b"d\\u0061ta", 2), {}),
        (encoded(parameters=None), {}),
        (b"\xef\xbb\xbf" + encoded().replace(b" ", b"\r\n"), {}),
        (encoded() + b" " * 20_000, {"Content-Type": "application/x-www-form-urlencoded"}),
        (encoded(), {"Content-Type": "multipart/form-data; boundary=x", "Range": "bytes=999-"}),
        (gzip.compress(encoded()), {"Content-Encoding": "GZip"}),
        (encoded(), {"Content-Encoding": "identity"}),
        (encoded(), {JSON_LENGTH: str(len(encoded()))}),
        (encoded(), {"Authorization": "Bearer " + "a" * 30_000}),
        (encoded(), {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}),
    ],
    ids=[
        "nested",
        "data first",
        "ragged and escaped",
        "null",
        "bom",
        "curl",
        "stray headers",
        "gzip",
        "identity",
        "no binary data",
        "long token",
        "Java",
    ],
)
def test_other_spellings_of_a_request(server, body, headers):
    assert data_of(server.rest(INFER, body, headers)) == [3, 4, 5, 6.5]


@pytest.mark.parametrize(
    ("encoding", "decode"), [("gzip", gzip.decompress), ("deflate", zlib.decompress)]
)
def test_only_results_are_compressed(server, encoding, decode):
    headers = {"Accept-Encoding": encoding}
    reply = server.rest(INFER, request(), headers)
    assert reply.headers["Content-Encoding"] == encoding
    assert decode(reply.body) == server.rest(INFER, request()).body
    assert server.rest("/v2", headers=headers).json()["name"] == "opserve"


def test_numbers_in_every_spelling(server):
    text = '[NaN,"NaN", Infinity ,"-Infinity",-Infinity,1e39,1E+2,-25e-2,-0,1e-999,1%s]' % (
        "0" * 20
    )
    body = encoded(shape=[1, 11], data="DATA").replace(b'"DATA"', text.encode())
    expected = np.array([float(value) for value in json.loads(text)]) + 2
    expected[5] = np.inf
    np.testing.assert_array_equal(data_of(server.rest(INFER, body)), expected.astype(np.float32))


def test_json_and_binary_tensors_mix(server):
    tensor = {"datatype": "FP32", "shape": [1, 4]}
    head = {
        "inputs": [
            tensor | {"name": "a", "data": [5, 6, 7, 8]},
            tensor | {"name": "b", "parameters": {"binary_data_size": 16}},
        ],
        "parameters": {"binary_data_output": True},
        "outputs": [
            {"name": "sum", "parameters": {"binary_data": False, "classification": 1}},
            {"name": "difference"},
        ],
    }
    text = json.dumps(head).encode()
    body = text + np.array([1, 1, 3, 0], np.float32).tobytes()
    reply = server.rest("/v2/models/simple/infer", body, {JSON_LENGTH: str(len(text))})
    length = int(reply.headers[JSON_LENGTH])
    difference, best = json.loads(reply.body[:length])["outputs"]
    assert best["data"] == ["10.000000:2:æøå"]
    assert difference["parameters"] == {"binary_data_size": 16}
    assert np.frombuffer(reply.body[length:], np.float32).tolist() == [4, 5, 4, 8]


def test_a_body_may_be_only_the_input(server):
    x = np.arange(5, dtype=np.float32)
    reply = server.rest("/v2/models/batched/infer", x.tobytes(), {JSON_LENGTH: "0"})
    length = int(reply.headers[JSON_LENGTH])
    assert json.loads(reply.body[:length])["outputs"][0]["shape"] == [1, 5]
    assert reply.body[length:] == (x + 1).tobytes()


BINARY = encoded(data=None, parameters={"binary_data_size": 16})
BAD_BODIES = {
    "not valid JSON": (b'{"inputs": [', {}),
    "must be a JSON object, got an array": (b"[]", {}),
    "nested over the limit": (b"[" * 100_000, {}),
    '"x" is missing': (b"", {}),
    '"inputs" of the request must be an array, got 3': ({"inputs": 3}, {}),
    '"id" of the request must be a string': (request() | {"id": 3}, {}),
    'an input has no "name"': (request(name=None), {}),
    "must be an integer of 0 or more, got -1": (request(shape=[-1, 2]), {}),
    "need 16 bytes, got 12": (request(data=[1, 2, 3]), {}),
    'element 1 of input "x" must be a number, got "2"': (request(data=[1, "2", 3, 4]), {}),
    "must be a number, got an object": (request(data=[1, {"a": [2]}]), {}),
    "range of FP64, got -1e999": (encoded().replace(b"4.5", b"-1e999"), {}),
    "line 2, column 3: syntax error": (encoded().replace(b"4.5", b"\n4.]"), {}),
    "unexpected number literal": (encoded().replace(b"4.5", b"04"), {}),
    "from -128 to 127, got 128": (request(datatype="INT8", data=[128]), {}),
    "from 0 to 18446744073709551615, got -1": (request(datatype="UINT64", data=[-1]), {}),
    "2147483647, got 4.5": (request(datatype="INT32"), {}),
    'got "float"': (request(datatype="float"), {}),
    'exactly one of "data"': (request(data=None), {}),
    'parameter "p" of input': (request(parameters={"p": []}), {}),
    "only 3 bytes are left": (BINARY + b"123", {JSON_LENGTH: str(len(BINARY))}),
    "4 bytes that belong to no input": (BINARY + bytes(20), {JSON_LENGTH: str(len(BINARY))}),
    f"{JSON_LENGTH} must give the JSON's length": (BINARY + b"\x80" * 16, {}),
    "one over 32768 bytes": (encoded(), {"Cookie": "a" * 33_000}),
    'got "-1"': (BINARY, {JSON_LENGTH: "-1"}),
    'got "9999"': (BINARY, {JSON_LENGTH: "9999"}),
    "valid gzip data": (encoded(), {"Content-Encoding": "gzip"}),
}


@pytest.mark.parametrize("cause", BAD_BODIES)
def test_a_bad_body_is_refused_with_its_cause(server, cause):
    reply = server.rest(INFER, *BAD_BODIES[cause])
    assert reply.status == 400
    assert cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("status", "cause", "path", "body", "headers"),
    [
        (404, "nothing at", "/v1/models", None, {}),
        (404, "nothing at", "/v2/repository/models/..%2Fsimple/load", {}, {}),
        (404, "Set-Cookie", "/v2/models/a%0D%0ASet-Cookie:%20b/infer", request(), {}),
        (400, "UTF-8", "/v2/models/%FF", None, {}),
        (400, "base64", "/v2/repository/models/a/load", {"parameters": {"file:1/m": "?"}}, {}),
        (405, "takes POST", INFER, None, {}),
        (414, "Too Long", "/" + "a" * 9000, None, {}),
        (415, "gzip or deflate", INFER, request(), {"Content-Encoding": "br"}),
        (501, "CUDA shared memory", "/v2/cudasharedmemory/region/a/register", {}, {}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_refusals(server, status, cause, path, body, headers):
    reply = server.rest(path, body, headers)
    assert reply.status == status
    assert cause in reply.json()["error"]
    assert "Set-Cookie" not in reply.headers


def test_bodies_have_a_limit(start, server):
    small = start("--load-model=versions", "--http-max-input-size=1MiB")
    full = encoded().ljust(1 << 20)
    assert data_of(small.rest(INFER, full)) == [3, 4, 5, 6.5]
    for body, headers in [
        (full + b" ", {}),
        (full * 30, {}),
        (gzip.compress(full * 30), {"Content-Encoding": "gzip"}),
    ]:
        reply = small.rest(INFER, body, headers)
        assert reply.status == 413
        assert "--http-max-input-size" in reply.json()["error"]
    reply = server.rest(INFER, b"[" + b"0," * (1 << 24) + b"0]")
    assert reply.status == 413
    assert "binary data" in reply.json()["error"]


def connect(server):
    return closing(http.client.HTTPConnection(server.http, timeout=PATIENCE_SECONDS))


def test_many_connections_stay_alive(server):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(200)]
        for connection in connections + connections + connections[:1] * 150:
            connection.request("GET", "/v2/health/live")
            response = connection.getresponse()
            assert json.load(response) == {"live": True}
            assert not response.will_close


def test_a_body_may_have_no_length(server):
    with connect(server) as connection:
        connection.putrequest("POST", "/v2/repository/index")  # As `curl -X POST` sends it.
        connection.endheaders()
        assert "simple" in [model["name"] for model in json.load(connection.getresponse())]
        connection.request("POST", INFER, iter([encoded()[:9], encoded()[9:]]))  # In chunks.
        assert json.load(connection.getresponse())["outputs"][0]["data"] == [3, 4, 5, 6.5]
