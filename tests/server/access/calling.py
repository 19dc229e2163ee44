"""Calls as they are on the wire, with none of a client's retries."""

import http.client
import json
import queue
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
import numpy as np
import pytest
from opserve import messages as pb
from tritonclient.grpc import service_pb2 as triton

from tests.support.certificates import Authority, Identity
from tests.support.server import PATIENCE_SECONDS, Reply, Server

ALICE, BOB = "alice-0f8c1d27e5b94a63", "bob-7a41c9e03d6b52f8"
OPS, INFERENCE = "opserve.v1.OpService", "inference.GRPCInferenceService"
CHECK, WATCH = "grpc.health.v1.Health/Check", "grpc.health.v1.Health/Watch"
REFLECTION = "grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
JSON_REQUEST = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}

Message = Any


def _bytes_of(message: Message) -> bytes:
    return message if isinstance(message, bytes) else bytes(message.SerializeToString())


class Stream:
    """A call of any method, which stays open until it is closed."""

    def __init__(self, caller: "Caller", method: str) -> None:
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.call = caller.channel.stream_stream(f"/{method}")(
            iter(self._requests.get, None), PATIENCE_SECONDS, caller.metadata
        )

    def send(self, message: Message) -> "Stream":
        self._requests.put(_bytes_of(message))
        return self

    def receive(self) -> bytes:
        return bytes(next(self.call))

    def close(self) -> None:
        self._requests.put(None)


class Caller:
    """Has one gRPC connection of its own."""

    def __init__(
        self,
        server: Server,
        token: str | None = None,
        trusts: Authority | None = None,
        shows: Identity | None = None,
        address: str | None = None,
    ) -> None:
        self.server = server
        self.headers = {} if token is None else {"authorization": f"Bearer {token}"}
        self.tls = trusts.context(shows) if trusts else None
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        if trusts:
            own = (shows.key.read_bytes(), shows.cert.read_bytes()) if shows else ()
            credentials = grpc.ssl_channel_credentials(trusts.cert.read_bytes(), *own)
            self.channel = grpc.secure_channel(address or server.grpc, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address or server.grpc, options)
        self._streams: list[Stream] = []

    def close(self) -> None:
        for stream in self._streams:
            stream.close()
        self.channel.close()

    @property
    def metadata(self) -> list[tuple[str, str]]:
        return list(self.headers.items())

    def start(self, method: str, request: Message = b"") -> grpc.Future:
        bound = self.channel.unary_unary(f"/{method}")
        return bound.future(_bytes_of(request), PATIENCE_SECONDS, self.metadata)

    def call(self, method: str, request: Message = b"") -> bytes:
        return bytes(self.start(method, request).result())

    def native(self, method: str, **fields: object) -> Message:
        reply = self.call(f"{OPS}/{method}", getattr(pb, f"{method}Request")(**fields))
        return getattr(pb, f"{method}Response").FromString(reply)

    def open(self, method: str) -> Stream:
        self._streams.append(Stream(self, method))
        return self._streams[-1]

    def open_ops(self) -> Stream:
        """A RunOps stream that the server has let in, and that is now idle."""
        stream = self.open(f"{OPS}/RunOps").send(pb.RunOpsRequest(entries=[{}]))
        stream.receive()
        return stream

    def infer(self, model: str, x: np.ndarray) -> np.ndarray:
        return y_of(self.call(f"{INFERENCE}/ModelInfer", infer_request(model, x)))

    def rest(self, path: str, body: object = None) -> Reply:
        return self.server.rest(path, body, self.headers, self.tls)


def infer_request(model: str, x: np.ndarray) -> Message:
    inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape}]
    return triton.ModelInferRequest(
        model_name=model, inputs=inputs, raw_input_contents=[x.astype("<f4").tobytes()]
    )


def y_of(reply: bytes) -> np.ndarray:
    return np.frombuffer(triton.ModelInferResponse.FromString(reply).raw_output_contents[0], "<f4")


def tensor(values: np.ndarray) -> Message:
    return pb.Tensor(dtype=values.dtype.name, shape=values.shape, data=values.tobytes())


@contextmanager
def refused(code: str, text: str = "", reason: str = "") -> Iterator[None]:
    with pytest.raises(grpc.RpcError) as caught:
        yield
    error = caught.value
    assert error.code().name == code, error.details()
    assert re.search(text, error.details()), error.details()
    details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    assert reason.encode() in details


def pending(server: Server) -> int:
    """Requests that wait in the queues of models."""
    counts = re.findall(r"^nv_inference_pending_request_count\S* (\d+)", server.scrape(), re.M)
    return sum(map(int, counts))


def connect(address: str) -> socket.socket:
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE_SECONDS)


def is_listening(address: str) -> bool:
    try:
        connect(address).close()
    except ConnectionError:
        return False
    return True


def error_on(connection: socket.socket) -> tuple[int, str]:
    """The status and the message of the HTTP error that comes next."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response)["error"]
