"""Clients that give up, die or send nonsense. Each yields what came of it, once that is checked."""

import gzip
import json
import multiprocessing.forkserver
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from typing import Any

import grpc
import numpy as np
from opserve import Init, messages
from tritonclient.grpc import service_pb2

from tests.support.server import PATIENCE_SECONDS, exchange

from .caller import Caller, Target, array_of, inline
from .expected import WrongAnswer, dense, expect, small_integers
from .workers import RIGHT

_INFER = "/v2/models/dense/infer"


def _slow_network(caller: Caller, session: str) -> int:
    """x times the identity, 200 times over."""
    nodes = [
        messages.Node(op="MatMul", inputs=[f"v{i}", "one"], outputs=[f"v{i + 1}"])
        for i in range(200)
    ]
    network = messages.Network(
        inputs=[messages.Tensor(name="v0", dtype="float32", shape=[128, 128])],
        parameters=[inline(np.eye(128, dtype=np.float32), "one")],
        nodes=nodes,
        outputs=["v200"],
    )
    request = messages.CreateNetworkRequest(session_id=session, network=network)
    return int(caller.call(caller.ops.CreateNetwork, request).network.id)


def cancellations(caller: Caller) -> Iterator[str]:
    """A call that is not stopped in time must be right, and so must the one after."""
    x = small_integers(caller.random, (128, 128))
    with caller.session() as session:
        run = messages.RunNetworkRequest(
            session_id=session, network_id=_slow_network(caller, session), inputs=[inline(x, "v0")]
        )
        for _ in range(5):
            call = caller.call(caller.ops.RunNetwork.future, run)
            time.sleep(caller.random.uniform(0, 0.005))
            if not call.cancel():
                expect(array_of(call.result().outputs[0]), x)
            yield "CANCELLED" if call.cancelled() else RIGHT

            call = caller.call(
                caller.ops.RunNetwork.future, run, timeout=caller.between(1, 8) / 1e3
            )
            if call.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                expect(array_of(call.result().outputs[0]), x)
            yield "DEADLINE_EXCEEDED" if call.exception() else RIGHT

        ones = messages.Tensor(dtype="uint8", shape=[8 << 20], init={"kind": "one"})
        creation = messages.CreateTensorRequest(session_id=session, tensor=ones)
        tensor = caller.call(caller.ops.CreateTensor, creation).tensor
        request = messages.DownloadTensorRequest(session_id=session, id=tensor.id)
        download = caller.call(caller.ops.DownloadTensor, request)
        chunk = np.frombuffer(next(part.chunk for part in download if part.chunk), np.uint8)
        download.cancel()
        expect(chunk, np.ones_like(chunk))
        yield "CANCELLED"

        expect(array_of(caller.call(caller.ops.RunNetwork, run).outputs[0]), x)
        yield RIGHT


def _hang_up_on(caller: Caller, address: str, sent: bytes) -> None:
    host, _, port = address.partition(":")
    with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:
        connection.sendall(sent[: caller.between(0, len(sent))])


def _rest_body(x: np.ndarray, **changes: object) -> bytes:
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
    return json.dumps({"inputs": [tensor | changes]}).encode()


def hang_ups(caller: Caller) -> Iterator[str]:
    """Leaves in the middle of a REST request, after a whole one, or after bytes that are none."""
    x = small_integers(caller.random, (4, 32))
    body = _rest_body(x)
    head = f"POST {_INFER} HTTP/1.1\r\nHost: soak\r\nAuthorization: Bearer {caller.token}\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    _hang_up_on(caller, caller.target.http, 2 * request)
    _hang_up_on(caller, caller.target.http, caller.random.bytes(200))
    _hang_up_on(caller, caller.target.grpc, caller.random.bytes(200))
    expect(caller.infer_over_rest("dense", x), dense(x))
    yield RIGHT


def processes() -> ForkServerContext:
    """They start at once, from one that has the imports and has never used gRPC."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    multiprocessing.forkserver.ensure_running()
    return context


def _work_until_killed(target: Target, number: int, report: Connection) -> None:
    caller = Caller(target, number, np.random.default_rng(number))
    try:
        client = caller.client()
        held = client.tensor(Init("constant", [1 << 17], value=number))
        network = client.trace(lambda x: x * held, held)
        report.send(network(held).numpy())
    except Exception as failure:
        report.send(failure)
    x = np.zeros(5 << 18, np.float32)  # Large enough to travel in chunks.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            network(held), client.tensor(x).numpy()
        except Exception:
            time.sleep(0.1)


def killed_processes(caller: Caller) -> Iterator[str]:
    """A process holds tensors and a network, and gets SIGKILL in a run or a transfer."""
    context = processes()
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(
        target=_work_until_killed, args=(caller.target, caller.number, theirs)
    )
    with closing(ours), closing(process):
        with theirs:
            process.start()
        try:
            first = ours.recv()
            time.sleep(caller.random.uniform(0, 0.05))
        finally:
            process.kill()
            process.join()
    if isinstance(first, Exception):
        raise first
    expect(first, np.full(1 << 17, caller.number**2, np.float32))
    yield "killed"


def malformed_grpc(caller: Caller) -> Iterator[str]:
    x = inline(small_integers(caller.random, (caller.between(2, 64), 1)))
    tensor, service = messages.Tensor, caller.ops

    def op(name: str, *inputs: messages.Tensor, **attrs: object) -> partial[Any]:
        request = messages.RunOpRequest(op=name, inputs=inputs)
        request.attrs.update(attrs)
        return partial(caller.call, service.RunOp, request)

    def inference(model: str, *shape: int) -> partial[Any]:
        inputs = [{"name": "x", "datatype": "FP32", "shape": shape}]
        request = service_pb2.ModelInferRequest(
            model_name=model, inputs=inputs, raw_input_contents=[bytes(4)]
        )
        return partial(caller.call, caller.inference.ModelInfer, request)

    with caller.session() as session:
        header = {"session_id": session, "tensor": {"dtype": "uint8", "shape": [1 << 20]}}
        short = iter([messages.UploadTensorRequest(header=header, chunk=bytes(1000))])
        loop = {"nodes": [{"op": "Neg", "inputs": ["a"], "outputs": ["a"]}], "outputs": ["a"]}
        network = messages.CreateNetworkRequest(session_id=session, network=loop)
        noise = inline(np.frombuffer(b"\xff" + caller.random.bytes(99), np.uint8))
        onnx = messages.ImportOnnxRequest(session_id=session, model=noise)
        missing = messages.GetTensorRequest(session_id=session, id=caller.between(1, 1 << 40))
        # A name is new each time, so whatever is kept under it shows as growth.
        name = caller.random.bytes(100).hex()
        cases: list[tuple[Callable[[], object], *tuple[str, ...]]] = [
            (op(name, x), "UNKNOWN_OP"),
            (op("Padding", x, **{name: 1}), "INVALID_ATTRIBUTE"),
            (op("MatMul", x, x), "SHAPE_MISMATCH"),
            (op("Gather", x, inline(np.array([99]))), "INDEX_OUT_OF_RANGE"),
            (op("Neg", tensor(dtype="float32", shape=[9], data=b"short")), "SHAPE_MISMATCH"),
            (op("Neg", tensor(dtype="int8", shape=[1 << 40] * 2, data=b"")), "SIZE_OVERFLOW"),
            (op("Padding", x, pad_dim_size=1 << 28), "OUT_OF_MEMORY", "QUOTA_EXCEEDED"),
            (inference(name, 1, 1), "NETWORK_NOT_FOUND"),
            (inference("dense", 1, 1), "SHAPE_MISMATCH"),
            (
                partial(caller.call, caller.models.LoadModel, messages.LoadModelRequest(name=name)),
                "NETWORK_NOT_FOUND",
            ),
            (partial(caller.call, service.UploadTensor, short), "SHAPE_MISMATCH"),
            (partial(caller.call, service.CreateNetwork, network), "INVALID_NETWORK"),
            (partial(caller.call, service.ImportOnnx, onnx), "INVALID_FILE"),
            (partial(caller.call, service.GetTensor, missing), "TENSOR_NOT_FOUND"),
        ]
        for attempt, *reasons in cases:
            yield caller.refused(attempt, *reasons)
    expect(array_of(op("Neg", x)().outputs[0]), -array_of(x))
    yield RIGHT


def malformed_rest(caller: Caller) -> Iterator[str]:
    x = small_integers(caller.random, (2, 32))
    body = _rest_body(x)
    for status, path, sent, headers in [
        (400, _INFER, body[: caller.between(1, len(body) - 1)], {}),
        (400, _INFER, b"\xff" + caller.random.bytes(500), {}),
        (400, _INFER, b"[" * 10_000, {}),
        (400, _INFER, _rest_body(x, shape=[3, 32]), {}),
        (400, _INFER, _rest_body(x, datatype="BYTES"), {}),
        (400, _INFER, body, {"Inference-Header-Content-Length": str(len(body) + 1)}),
        (400, _INFER, gzip.compress(body)[:-20], {"Content-Encoding": "gzip"}),
        (404, f"/v2/models/{caller.random.bytes(100).hex()}/infer", body, {}),
    ]:
        reply = caller.post(path, sent, headers)
        if reply.status != status or not reply.json()["error"]:
            raise WrongAnswer(f"got HTTP {reply.status} for {status}: {reply.body[:200]!r}")
        yield f"HTTP {status}"
    expect(caller.infer_over_rest("dense", x), dense(x))
    yield RIGHT


def wrong_tokens(caller: Caller) -> Iterator[str]:
    """Calls with an unknown token, and names its own session under another client's."""
    x = small_integers(caller.random, (1, 32))
    unknown = {"authorization": f"Bearer {caller.random.bytes(16).hex()}"}
    other = next(token for token in caller.target.tokens if token != caller.token)
    with caller.session() as session:
        creation = messages.CreateTensorRequest(session_id=session, tensor=inline(x))
        tensor = caller.call(caller.ops.CreateTensor, creation).tensor
        request = messages.GetTensorRequest(session_id=session, id=tensor.id)
        get = partial(caller.call, caller.ops.GetTensor, request)
        yield caller.refused(partial(get, metadata=tuple(unknown.items())), "UNAUTHENTICATED")
        as_other = partial(get, metadata=[("authorization", f"Bearer {other}")])
        yield caller.refused(as_other, "SESSION_EXPIRED")
        if (status := exchange(caller.target.http, _INFER, _rest_body(x), unknown).status) != 401:
            raise WrongAnswer(f"got HTTP {status} for 401")
        yield "HTTP 401"
        expect(array_of(get().tensor), x)
    yield RIGHT
