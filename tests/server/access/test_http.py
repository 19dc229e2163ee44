"""Requests that RFC 9112 allows, and that few clients send."""

import contextlib
import http.client
import json

import pytest

from tests.server.access.calling import JSON_REQUEST, connect, error_on

BODY = json.dumps(JSON_REQUEST)
POST = f"POST /v2/models/plus/infer HTTP/1.1\r\nHost: a\r\nContent-Length: {len(BODY)}\r\n"


def answer(connection, text):
    connection.sendall(text.encode())
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        assert response.status == 200
        return json.load(response), response.will_close


@pytest.mark.parametrize(
    "head",
    [
        "GET http://localhost:8000/v2 HTTP/1.1\r\n",
        "GET HTTPS://[::1]/v2?a=/b HTTP/1.1\r\n",
        "\r\nGET /v2 HTTP/1.1\r\n",
        "GET /v2 HTTP/1.1\r\nConnection: keep-alive, closed\r\n",
        "GET /v2 HTTP/1.1\r\nAccept: text/html, image/gif, *; q=.2, */*; q=.2\r\n",
        "GET /v2 HTTP/1.1\r\nRange: items=0-1\r\n",
    ],
)
def test_a_request_is_served_and_the_connection_lives_on(start, head):
    with connect(start().http) as connection:
        for _ in range(2):
            metadata, will_close = answer(connection, head + "Host: a\r\n\r\n")
            assert metadata["name"] == "opserve" and not will_close


@pytest.mark.parametrize(
    "rest",
    [
        "HTTP/1.1\r\nConnection: Close",
        "HTTP/1.1\r\nTE: trailers\r\nconnection: TE , close",
        "HTTP/1.1\r\nConnection: keep-alive\r\nConnection: close",
        "HTTP/1.0\r\nConnection: Keep-Alive",
    ],
)
def test_the_connection_closes(start, rest):
    with connect(start().http) as connection:
        _, will_close = answer(connection, f"GET /v2 {rest}\r\n\r\n")
        assert will_close and connection.recv(1) == b""


def test_endless_empty_lines_are_not_skipped(start):
    with connect(start().http) as connection:
        connection.sendall(b"\r\n" * 100 + b"GET /v2 HTTP/1.1\r\nHost: a\r\n\r\n")
        with contextlib.suppress(ConnectionResetError):
            assert not connection.recv(64).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("spelling", ["100-continue", "100-Continue"])
def test_a_caller_that_waits_is_told_to_go_on(start, models, spelling):
    with connect(start(models).http) as connection:
        connection.sendall(f"{POST}Expect: {spelling}\r\n\r\n".encode())
        with connection.makefile("rb", buffering=0) as lines:
            assert lines.readline() + lines.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        reply, _ = answer(connection, BODY + "\r\n")  # Some end a body with an empty line.
        assert reply["outputs"][0]["data"] == [2, 3]
        assert answer(connection, f"{POST}\r\n{BODY}")[0] == reply


@pytest.mark.parametrize(
    ("header", "status", "cause"),
    [
        ("Transfer-Encoding: gzip, chunked\r\n", 501, "only chunked"),
        ("Content-Length: 2\n", 400, "malformed header"),
        ("Cookie: " + "a" * 40_000 + "\r\n", 400, "32768 bytes"),
    ],
    ids=["coding", "bare LF", "long"],
)
def test_a_head_that_cannot_be_followed_is_refused(start, header, status, cause):
    with connect(start().http) as connection:
        connection.sendall(f"POST /v2/repository/index HTTP/1.1\r\n{header}\r\n".encode())
        got, message = error_on(connection)
        assert got == status and cause in message
