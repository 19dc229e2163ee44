"""What one client has: its token, its random numbers, and connections of its own."""

import http.client
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import opserve
from opserve import messages
from opserve.errors import from_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.support.server import PATIENCE_SECONDS, Reply

from .expected import WrongAnswer


@dataclass(frozen=True)
class Target:
    """The server, in a form that other processes can be given."""

    grpc: str
    http: str
    repository: Path
    tokens: tuple[str, ...]
    # The size of the heavy model's weights, and of the greedy clients' largest messages.
    large_bytes: int = 0


class Caller:
    def __init__(self, target: Target, number: int, random: np.random.Generator) -> None:
        self.target = target
        self.number = number
        self.random = random
        self.token = target.tokens[number % len(target.tokens)]
        self.headers = {"authorization": f"Bearer {self.token}"}
        self._channel = grpc.insecure_channel(target.grpc, [("grpc.use_local_subchannel_pool", 1)])
        self.ops = messages.OpService(self._channel)
        self.models = messages.ModelService(self._channel)
        self.inference = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)
        self._http = http.client.HTTPConnection(target.http, timeout=PATIENCE_SECONDS)

    def close(self) -> None:
        self._channel.close()
        self._http.close()

    def between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def client(self) -> opserve.Client:
        """With a new session. It does not retry, so that every refusal is counted."""
        return opserve.Client(
            self.target.grpc, token=self.token, max_attempts=1, timeout=PATIENCE_SECONDS
        )

    def call(self, method: Callable[..., Any], request: object, **options: object) -> Any:  # noqa: ANN401
        usual = {"timeout": PATIENCE_SECONDS, "metadata": tuple(self.headers.items())}
        return method(request, **(usual | options))

    @contextmanager
    def session(self) -> Iterator[str]:
        session = self.call(self.ops.CreateSession, messages.CreateSessionRequest()).session_id
        try:
            yield session
        finally:
            self.call(self.ops.DeleteSession, messages.DeleteSessionRequest(session_id=session))

    def infer(self, model: str, x: np.ndarray) -> np.ndarray:
        return result_of(self.call(self.inference.ModelInfer, inference_request(model, x)))

    def infer_in_sequence(
        self, model: str, x: np.ndarray, sequence: str, is_start: bool, is_end: bool
    ) -> np.ndarray:
        request = inference_request(model, x)
        request.parameters["sequence_id"].string_param = sequence
        request.parameters["sequence_start"].bool_param = is_start
        request.parameters["sequence_end"].bool_param = is_end
        return result_of(self.call(self.inference.ModelInfer, request))

    def post(self, path: str, body: bytes, headers: Mapping[str, str] | None = None) -> Reply:
        """On one connection, for as long as the server keeps it."""
        self._http.request("POST", path, body, {**self.headers, **(headers or {})})
        with closing(self._http.getresponse()) as response:
            reply = Reply(response.status, response.headers, response.read())
        if reply.status in (429, 503):
            raise opserve.UnavailableError(reply.body.decode(), f"HTTP {reply.status}")
        return reply

    def infer_over_rest(self, model: str, x: np.ndarray) -> np.ndarray:
        """In JSON, or with the tensors in binary."""
        if self.between(0, 1):
            return self.infer_in_binary(model, x)
        body = json.dumps({"inputs": [_declared(x) | {"data": x.tolist()}]})
        return self.infer_in_json(model, body.encode())

    def infer_in_json(self, model: str, body: bytes) -> np.ndarray:
        (y,) = _succeeded(self.post(f"/v2/models/{model}/infer", body)).json()["outputs"]
        return np.array(y["data"], np.float32).reshape(y["shape"])

    def infer_in_binary(self, model: str, x: np.ndarray) -> np.ndarray:
        path = f"/v2/models/{model}/infer"
        tensor = _declared(x) | {"parameters": {"binary_data_size": x.nbytes}}
        head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
        reply = _succeeded(self.post(path, head + x.tobytes(), {_HEAD_LENGTH: str(len(head))}))
        length = int(reply.headers[_HEAD_LENGTH])
        (y,) = json.loads(reply.body[:length])["outputs"]
        return np.frombuffer(reply.body[length:], "<f4").reshape(y["shape"])

    def reason_of(self, failure: BaseException) -> str:
        if isinstance(failure, grpc.RpcError):
            return str(from_grpc(failure, self.target.grpc).reason)
        return str(failure.reason) if isinstance(failure, opserve.Error) else ""

    def refused(self, attempt: Callable[[], object], *reasons: str) -> str:
        """Makes a call that must fail for one of the reasons, and returns that one."""
        try:
            reply = attempt()
        except (grpc.RpcError, opserve.Error) as failure:
            if (reason := self.reason_of(failure)) in reasons:
                return reason
            raise
        raise WrongAnswer(f"got {str(reply)[:200]} for {' or '.join(reasons)}")


_HEAD_LENGTH = "Inference-Header-Content-Length"


def _succeeded(reply: Reply) -> Reply:
    if reply.status != 200:
        raise WrongAnswer(f"got HTTP {reply.status}: {reply.body[:200]!r}")
    return reply


def _declared(x: np.ndarray) -> dict[str, object]:
    return {"name": "x", "datatype": "FP32", "shape": x.shape}


def inference_request(model: str, x: np.ndarray) -> service_pb2.ModelInferRequest:
    return service_pb2.ModelInferRequest(
        model_name=model, inputs=[_declared(x)], raw_input_contents=[x.tobytes()]
    )


def result_of(reply: service_pb2.ModelInferResponse) -> np.ndarray:
    return np.frombuffer(reply.raw_output_contents[0], "<f4").reshape(reply.outputs[0].shape)


def inline(array: np.ndarray, name: str = "") -> messages.Tensor:
    return messages.Tensor(
        name=name, dtype=array.dtype.name, shape=array.shape, data=array.tobytes()
    )


def array_of(tensor: messages.Tensor) -> np.ndarray:
    return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)
