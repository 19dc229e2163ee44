# mypy: disable-error-code="import-not-found, import-untyped"
"""The server of --fairness, and callers with a token each, which retry nothing."""

import http.client
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import numpy as np
from opserve import free_loopback_port, peak_bytes, started
from protocol import CHANNEL_OPTIONS, SERVICE, Message, v1
from tritonclient.grpc import service_pb2

from tests.support.server import HOST, exchange
from tests.support.slow_link import SlowLink

MIB = 1 << 20
CONTAINER_LIMITS = ["--memory-limit=1536MiB", "--max-bytes-in-flight=256MiB"]
INFERENCE, MODELS = "inference.GRPCInferenceService", "opserve.models.v1.ModelService"
CALL_SECONDS, PROBE_SECONDS = 120, 5
TOKEN_COUNT = 20


class Refused(Exception):
    """An error that came as a reply: over REST, or on a stream."""


FAILURES = (grpc.RpcError, Refused, ConnectionError, TimeoutError, http.client.HTTPException)


@dataclass
class Setup:
    """A folder for models, and what starts a server on it."""

    opserved: Path
    threads: int
    folder: Path

    @property
    def repository(self) -> Path:
        return self.folder / "models"

    @contextmanager
    def serve(self, *flags: str) -> Iterator["Served"]:
        self.repository.mkdir(exist_ok=True)
        tokens = [secrets.token_hex(16) for _ in range(TOKEN_COUNT)]
        (self.folder / "tokens").write_text("\n".join(tokens))
        grpc_port, http_port = free_loopback_port(), free_loopback_port()
        command = [str(self.opserved), "--backend=cpu", f"--threads={self.threads}", *flags]
        command += [f"--address={HOST}", f"--grpc-port={grpc_port}", f"--http-port={http_port}"]
        command += ["--metrics-port=0", f"--token-file={self.folder / 'tokens'}", "--exit-on-error"]
        command += [f"--model-repository={self.repository}", "--model-control-mode=explicit"]
        with started(command, f"{HOST}:{http_port}") as pid:
            yield Served(pid, f"{HOST}:{grpc_port}", f"{HOST}:{http_port}", tokens)


@dataclass
class Served:
    pid: int
    grpc: str
    http: str
    tokens: list[str]

    def peak_mib(self) -> float:
        return peak_bytes(self.pid) / MIB


def inference(model: str, x: np.ndarray, name: str = "x") -> bytes:
    datatype = {"float32": "FP32", "int64": "INT64"}[x.dtype.name]
    request = service_pb2.ModelInferRequest(
        model_name=model,
        inputs=[{"name": name, "datatype": datatype, "shape": x.shape}],
        raw_input_contents=[x.tobytes()],
    )
    return bytes(request.SerializeToString())


class Caller:
    """Its connection is its own, and may lead through a slow link. Closing it ends its calls."""

    def __init__(self, server: Served, owner: int, **link: float) -> None:
        self.server = server
        self._headers = {"authorization": f"Bearer {server.tokens[owner]}"}
        self._link = SlowLink(server.grpc, **link) if link else None
        options = [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        address = self._link.address if self._link else server.grpc
        self.channel = grpc.insecure_channel(address, options)

    def close(self) -> None:
        if self._link:
            self._link.close()  # First, since a channel cannot close while a write is stalled.
        self.channel.close()

    def send(self, method: str, request: bytes, timeout: float | None = None) -> bytes:
        call = self.channel.unary_unary(f"/{method}")
        return bytes(call(request, timeout or CALL_SECONDS, list(self._headers.items())))

    def stream(self, request: bytes) -> None:
        """One inference, as the only message of a stream."""
        method = self.channel.stream_stream(f"/{INFERENCE}/ModelStreamInfer")
        for reply in method(iter([request]), CALL_SECONDS, list(self._headers.items())):
            if error := service_pb2.ModelStreamInferResponse.FromString(reply).error_message:
                raise Refused(error)

    def native(
        self,
        method: str,
        service: str = SERVICE.full_name,
        timeout: float | None = None,
        **fields: object,
    ) -> Message:
        request = getattr(v1, f"{method}Request")(**fields).SerializeToString()
        reply = self.send(f"{service}/{method}", request, timeout)
        return getattr(v1, f"{method}Response").FromString(reply)

    def infer(self, request: bytes) -> np.ndarray:
        reply = service_pb2.ModelInferResponse.FromString(
            self.send(f"{INFERENCE}/ModelInfer", request)
        )
        return np.frombuffer(reply.raw_output_contents[0], "<f4").reshape(reply.outputs[0].shape)

    def rest(self, path: str, body: object = None) -> None:
        if (status := exchange(self.server.http, path, body, self._headers).status) != 200:
            raise Refused(f"HTTP {status}")

    def probe(self) -> None:
        """Of both ports, and with no token on gRPC."""
        self.channel.unary_unary(f"/{INFERENCE}/ServerLive")(b"", PROBE_SECONDS)
        self.rest("/v2/health/live")


@dataclass
class Load:
    """Callers of one owner, which each repeat a call."""

    name: str
    call: Callable[[Caller], object]
    callers: int = 1
    pause_seconds: float = 0.02
    link: dict[str, float] = field(default_factory=dict)  # As for SlowLink.


@dataclass
class Outcomes:
    answered: int = 0
    failed: int = 0


def run_together(server: Served, loads: Sequence[Load], seconds: float) -> dict[str, Outcomes]:
    """By each load's name. Calls that are still running at the end are cut off, and not counted."""
    is_over = threading.Event()

    def repeat(load: Load, caller: Caller) -> list[bool]:
        successes = []
        while not is_over.is_set():
            try:
                load.call(caller)
                successes.append(True)
            except FAILURES:
                if not is_over.is_set():
                    successes.append(False)
            except ValueError:  # gRPC's answer to a call on a closed channel.
                if not is_over.is_set():
                    raise
            is_over.wait(load.pause_seconds)
        return successes

    with ThreadPoolExecutor(sum(load.callers for load in loads)) as pool, ExitStack() as stack:
        runs = []
        try:
            for owner, load in enumerate(loads):
                for _ in range(load.callers):
                    caller = stack.enter_context(closing(Caller(server, owner, **load.link)))
                    runs.append((load.name, pool.submit(repeat, load, caller)))
            time.sleep(seconds)
        finally:
            is_over.set()
    outcomes = {load.name: Outcomes() for load in loads}
    for name, run in runs:
        outcomes[name].answered += run.result().count(True)
        outcomes[name].failed += run.result().count(False)
    return outcomes
