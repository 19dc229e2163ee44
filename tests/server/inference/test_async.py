"""tritonclient's callbacks, greenlets, asyncio forms and streams."""

import asyncio
import queue

import numpy as np
import pytest
import tritonclient.grpc.aio
import tritonclient.http.aio
from callers import TRANSPORTS, Caller, row
from numpy.testing import assert_array_equal

from tests.support.server import PATIENCE_SECONDS


class Replies:
    """A callback that keeps each result, or error."""

    def __init__(self):
        self._queue = queue.Queue()

    def __call__(self, result, error):
        self._queue.put(error or result)

    def take(self, count):
        return [self._queue.get(timeout=PATIENCE_SECONDS) for _ in range(count)]


def test_grpc_callbacks(server):
    caller, replies = Caller("grpc", server), Replies()
    for n in range(16):
        caller.client.async_infer("batched", caller.inputs(x=row(n)), replies, request_id=str(n))
    found = {int(result.get_response().id): result.as_numpy("y") for result in replies.take(16)}
    for n in range(16):
        assert_array_equal(found[n], row(n) + 1)


def test_http_greenlets(server):
    caller = Caller("http", server, concurrency=8)
    pending = [caller.client.async_infer("batched", caller.inputs(x=row(n))) for n in range(16)]
    for n, request in enumerate(pending):
        assert_array_equal(request.get_result().as_numpy("y"), row(n) + 1)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_asyncio(server, transport):
    caller = Caller(transport, server)

    async def call():
        async with caller.module.aio.InferenceServerClient(getattr(server, transport)) as client:
            assert await client.is_server_ready()
            assert "simple" in str(await client.get_model_metadata("simple"))
            with caller.fails("NOT_FOUND", 'model "absent"'):
                await client.infer("absent", caller.inputs(x=row(0)))
            calls = [client.infer("batched", caller.inputs(x=row(n))) for n in range(16)]
            return await asyncio.gather(*calls)

    for n, result in enumerate(asyncio.run(call())):
        assert_array_equal(result.as_numpy("y"), row(n) + 1)


def test_the_requests_of_one_stream_share_batches(server):
    caller, replies = Caller("grpc", server), Replies()
    before = caller.counts("batched")
    caller.client.start_stream(replies)
    for n in range(400):
        caller.client.async_stream_infer("batched", caller.inputs(x=row(n)), request_id=str(n))
    caller.client.stop_stream()
    for n, result in enumerate(replies.take(400)):
        assert result.get_response().id == str(n)
        assert result.get_response().parameters["triton_final_response"].bool_param
        assert_array_equal(result.as_numpy("y"), row(n) + 1)
    requests, executions = np.subtract(caller.counts("batched"), before)
    assert executions < requests == 400


def test_a_stream_keeps_its_order_and_outlives_an_error(server):
    caller, replies = Caller("grpc", server), Replies()
    caller.client.start_stream(replies)
    for model in ("batched", "absent", "versions"):  # The first waits for company.
        inputs = caller.inputs(x=row(0))
        caller.client.async_stream_infer(model, inputs, enable_empty_final_response=True)
    slow, error, quick = replies.take(3)
    caller.client.stop_stream()
    assert_array_equal(slow.as_numpy("y"), row(0) + 1)
    assert "absent" in error.message()
    assert_array_equal(quick.as_numpy("y"), row(0) + 2)


def test_an_error_can_end_a_stream_with_its_code(server):
    caller, replies = Caller("grpc", server), Replies()
    caller.client.start_stream(replies, headers={"triton_grpc_error": "true"})
    for model in ("versions", "absent"):
        caller.client.async_stream_infer(model, caller.inputs(x=row(0)))
    result, error = replies.take(2)
    caller.client.stop_stream()
    assert_array_equal(result.as_numpy("y"), row(0) + 2)
    assert error.status() == "StatusCode.NOT_FOUND"


def test_the_server_outlives_a_cancelled_stream(server):
    caller, replies = Caller("grpc", server), Replies()
    caller.client.start_stream(replies)
    for width in range(1, 100):  # These cannot share a batch, so they wait.
        caller.client.async_stream_infer("batched", caller.inputs(x=row(0, width)))
    replies.take(1)
    caller.client.stop_stream(cancel_requests=True)
    assert_array_equal(caller.y("batched", row(1)), row(1) + 1)


def test_an_asyncio_stream(server):
    caller = Caller("grpc", server)

    async def requests():
        for n in range(8):
            yield {"model_name": "batched", "inputs": caller.inputs(x=row(n))}

    async def call():
        async with tritonclient.grpc.aio.InferenceServerClient(server.grpc) as client:
            return [result.as_numpy("y") async for result, _ in client.stream_infer(requests())]

    assert_array_equal(asyncio.run(call()), [row(n) + 1 for n in range(8)])
