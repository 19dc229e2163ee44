"""A gRPC request counts from its first bytes, so slow senders cannot shut out the rest."""

import math
import tempfile
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2 as triton

from tests.server.access.calling import (
    ALICE,
    BOB,
    CHECK,
    INFERENCE,
    OPS,
    SERVING,
    infer_request,
    pending,
    refused,
    y_of,
)
from tests.server.access.links import RawConnection, prefix
from tests.support.server import eventually
from tests.support.slow_link import SlowLink

INFER, STREAM = f"{INFERENCE}/ModelInfer", f"{INFERENCE}/ModelStreamInfer"
MIB = 1 << 20


def ramp(mebibytes):
    return np.arange(mebibytes * MIB // 4, dtype=np.float32)[None]


def in_flight(user):
    return user.native("GetServerInfo").counters["bytes_in_flight"]


def waiting(user):
    return user.native("GetServerInfo").counters["waiting_messages"]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture
def keep():
    """Closes what it is given, at the test's end."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.mark.parametrize("setting", ["tokens", "tls", "unix", "no authentication"])
def test_slow_uploads_take_turns_and_leave_room(
    start, caller, keep, models, tokens, tls, authority, setting
):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # A socket's path has 107 bytes at most.
        flags = {
            "tokens": [tokens],
            "tls": [tokens, *tls],
            "unix": [tokens, f"--unix-socket={short}/s"],
        }.get(setting, [])
        server = start(models, "--max-bytes-in-flight=8MiB", *flags)
        trusts = authority if setting == "tls" else None
        address = f"unix:{short}/s" if setting == "unix" else server.grpc
        links = [keep(SlowLink(address, 100 << 10)) for _ in range(5)]
        x = ramp(7)
        uploads = [
            caller(server, ALICE, trusts, address=link.address).start(
                INFER, infer_request("plus", x)
            )
            for link in links
        ]
        bob = caller(server, BOB, trusts, address=address)
        eventually(lambda: "waits for room" in server.log())
        assert in_flight(bob) == 6 * MIB
        assert np.array_equal(bob.infer("plus", ramp(1)), ramp(1)[0] + 1)
        assert caller(server, trusts=trusts, address=address).call(CHECK) == SERVING
        assert not any(upload.done() for upload in uploads)
        for link in links:
            link.bytes_per_second = math.inf
        for upload in uploads:
            assert np.array_equal(y_of(upload.result()), x[0] + 1)
        eventually(lambda: in_flight(bob) == 0)


def test_an_owners_waiting_messages_are_served_in_order(start, caller, keep, models, tokens):
    server = start(models, tokens, "--max-bytes-in-flight=8MiB")
    bob, sizes = caller(server, BOB), [5 * MIB - i for i in range(6)]
    connections = [keep(RawConnection(server.grpc)) for _ in sizes]
    for count, (connection, size) in enumerate(zip(connections, sizes, strict=True)):
        # A stream's messages wait for as long as the ones before them stall.
        connection.send(connection.open(STREAM, bearer(ALICE)), prefix(size) + bytes(100))
        eventually(lambda: (in_flight(bob), waiting(bob)) == (sizes[0], count))  # noqa: B023

    connections[0].close()
    for connection, size in zip(connections[1:], sizes[1:], strict=True):
        eventually(lambda: 0 < in_flight(bob) <= size)  # noqa: B023
        assert in_flight(bob) == size
        connection.close()


def test_rest_requests_cannot_starve_their_owners_waiting_message(
    start, caller, keep, models, tokens
):
    server = start(models, tokens, "--max-bytes-in-flight=8MiB")
    bob, holder = caller(server, BOB), keep(RawConnection(server.grpc))
    holder.send(holder.open(STREAM, bearer(ALICE)), prefix(2 * MIB) + bytes(100))
    eventually(lambda: in_flight(bob) == 2 * MIB)

    def status_of_rest_request():
        return server.rest("/v2/repository/index", b"{}" + b" " * MIB, bearer(ALICE)).status

    assert status_of_rest_request() == 200
    waiter = keep(RawConnection(server.grpc))
    waiter.send(waiter.open(STREAM, bearer(ALICE)), prefix(6 * MIB) + bytes(100))
    eventually(lambda: waiting(bob) == 1)
    assert status_of_rest_request() == 503
    holder.close()
    eventually(lambda: in_flight(bob) == 6 * MIB)


def test_a_stalled_request_holds_only_its_owners_share(start, caller, keep, models, tokens):
    server = start(models, tokens, "--max-bytes-in-flight=8MiB")
    alice, bob = caller(server, ALICE), caller(server, BOB)
    proxy = keep(RawConnection(server.grpc))
    proxy.send(proxy.open(STREAM, bearer(ALICE)), prefix(200 * MIB) + bytes(100))
    eventually(lambda: in_flight(bob) == 6 * MIB)

    others = [proxy.open(INFER, bearer(ALICE)) for _ in range(20)]
    for stream in others:
        proxy.send(stream, prefix(MIB) + bytes(100))
    for token in (ALICE, BOB):  # Small calls share the connection.
        stream = proxy.open(f"{INFERENCE}/ServerMetadata", bearer(token))
        proxy.send(stream, prefix(0), is_last=True)
        assert b"opserve" in proxy.answer(stream)
    assert np.array_equal(bob.infer("plus", ramp(1)), ramp(1)[0] + 1)
    assert all(b"kept for others" in proxy.answer(stream) for stream in others)
    warnings = [line for line in server.log().splitlines() if "was refused" in line]
    assert len(warnings) == 1 and "--max-bytes-in-flight" in warnings[0]

    with refused("RESOURCE_EXHAUSTED", "kept for others", "QUEUE_FULL"):
        alice.infer("plus", ramp(1))
    proxy.close()
    eventually(lambda: in_flight(bob) == 0)


@pytest.mark.parametrize("has_tokens", [True, False])
def test_a_stalled_request_holds_up_no_large_one_of_another_client(
    start, caller, keep, models, tokens, has_tokens
):
    server = start(models, "--max-bytes-in-flight=8MiB", *([tokens] if has_tokens else []))
    stalled, bob = keep(RawConnection(server.grpc)), caller(server, BOB)
    stalled.send(stalled.open(INFER, bearer(ALICE)), prefix(200 * MIB) + bytes(100))
    eventually(lambda: in_flight(bob) == 6 * MIB)
    assert np.array_equal(bob.infer("plus", ramp(5)), ramp(5)[0] + 1)
    assert "waits for room" not in server.log()


def test_replies_as_large_as_their_requests_are_never_dropped(start, caller, models, tokens):
    server = start(models, tokens, "--max-bytes-in-flight=8MiB")
    alice, bob, request = caller(server, ALICE), caller(server, BOB), infer_request("plus", ramp(1))
    calls = [user.start(INFER, request) for user in [alice, alice, alice, bob] * 15]
    for call in calls:
        assert np.array_equal(y_of(call.result()), ramp(1)[0] + 1)


def test_a_stream_may_not_stall_within_a_message(start, caller, keep):
    server = start("--transfer-timeout=0.5")
    connection = keep(RawConnection(server.grpc))
    stream = connection.open(f"{OPS}/RunOps")
    connection.send(stream, prefix(MIB) + bytes(100))
    assert b"--transfer-timeout" in connection.answer(stream)
    eventually(lambda: in_flight(caller(server)) == 0)


def test_an_oversized_message_is_refused_on_its_length(start, keep):
    connection = keep(RawConnection(start("--max-bytes-in-flight=2GiB").grpc))
    stream = connection.open(f"{OPS}/RunOp")
    connection.send(stream, prefix(1 << 30))
    assert b"limit of 256 MiB" in connection.answer(stream)


def test_what_waits_to_be_read_is_counted(start, caller, models, tokens):
    server = start(models, tokens, "--max-bytes-in-flight=4MiB", "--memory-limit=24MiB")
    alice, x = caller(server, ALICE), ramp(3)
    holder = alice.start(INFER, infer_request("pairs", x))
    eventually(lambda: pending(server) == 1)
    streams = [alice.open(STREAM).send(infer_request("plus", x)) for _ in range(24)]
    eventually(lambda: any(stream.call.done() for stream in streams))
    bob = caller(server, BOB)
    assert bob.native("GetServerInfo").counters["reserved_bytes"] > 0
    holder.cancel()

    refusals = 0
    for stream in streams:
        try:
            reply = triton.ModelStreamInferResponse.FromString(stream.receive())
        except grpc.RpcError as error:
            assert error.code().name == "RESOURCE_EXHAUSTED"
            refusals += "wait to be read" in error.details()
        else:
            if not reply.error_message:
                assert reply.infer_response.raw_output_contents[0] == (x + 1).tobytes()
    assert 0 < refusals < len(streams)
    eventually(lambda: bob.native("GetServerInfo").counters["reserved_bytes"] == 0)


def test_the_parsed_copy_is_counted(start, caller, models):
    request = infer_request("none", ramp(6))
    with refused("NOT_FOUND"):
        caller(start(models, "--max-bytes-in-flight=32MiB", "--memory-limit=4MiB")).call(
            INFER, request
        )
    with refused("RESOURCE_EXHAUSTED", "--memory-limit", "OUT_OF_MEMORY"):
        caller(start(models, "--max-bytes-in-flight=8MiB", "--memory-limit=4MiB")).call(
            INFER, request
        )


def test_a_long_string_counts_twice_while_it_is_parsed(start, caller, models):
    user = caller(start(models, "--max-bytes-in-flight=80MiB", "--memory-limit=80MiB"))
    with refused("RESOURCE_EXHAUSTED", "100 MiB.*--memory-limit", "OUT_OF_MEMORY"):
        user.infer("none", ramp(50))


def test_the_serialized_copy_is_counted(start, caller):
    user = caller(start("--max-bytes-in-flight=8MiB", "--memory-limit=10MiB"))
    session = user.native("CreateSession").session_id
    recipe = {"dtype": "uint8", "shape": [6 * MIB], "init": {"kind": "zero"}}
    made = user.native("CreateTensor", session_id=session, tensor=recipe).tensor
    with refused("RESOURCE_EXHAUSTED", "reply.*--memory-limit", "OUT_OF_MEMORY"):
        user.native("GetTensor", session_id=session, id=made.id)


@pytest.mark.parametrize("cut", [1, 7, 1 << 20])
def test_messages_are_found_however_they_are_cut(start, keep, models, cut):
    connection = keep(RawConnection(start(models).grpc, cut))
    stream = connection.open(STREAM, {"opserve-stream": "0"})
    requests = [infer_request("plus", np.array([[i, 7]])) for i in range(3)]
    data = b"".join(prefix(each.ByteSize()) + each.SerializeToString() for each in requests)
    for at in range(0, len(data), 3):
        connection.send(stream, data[at : at + 3])
    connection.send(stream, b"", is_last=True)
    answer = connection.answer(stream)
    assert all(np.float32([i + 1, 8]).tobytes() in answer for i in range(3))
