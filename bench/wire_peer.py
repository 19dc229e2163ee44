# mypy: disable-error-code="import-not-found, import-untyped"
"""A Python server of one ONNX model, with as much of opserve.v1 as `opserve bench` calls.

It runs its model on ONNX Runtime, whatever network it is sent.
"""

import argparse
import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
import numpy as np
import onnxruntime as ort
from protocol import CHANNEL_OPTIONS, DELIVERY_DISCARD, SERVICE, Message, v1

CHUNK_BYTES = 1 << 20
WORKERS = 4  # More only contend for the GIL.
ACKNOWLEDGED = ["GetServerInfo", "RenewSession", "DeleteSession", "DeleteNetwork"]


def type_of(array: np.ndarray) -> dict[str, object]:
    return {"dtype": array.dtype.name, "shape": array.shape}


class Service:
    """Its methods take a request and give the fields of the response."""

    def __init__(self, model: str, threads: int) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        # Spinning would take the cores from gRPC and from the client.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._input_names = [x.name for x in self._session.get_inputs()]
        self._tensors: dict[int, np.ndarray] = {}
        self._ids = itertools.count(1)

    def unary_methods(self) -> dict[str, Callable[[Message], dict[str, Any]]]:
        return {
            **dict.fromkeys(ACKNOWLEDGED, lambda _: {}),
            "CreateSession": lambda _: {"session_id": "only", "lease_seconds": 3600},
            "CreateNetwork": lambda request: {
                "network": {"id": 1, "inputs": request.network.inputs, "outputs": [{"name": "y"}]}
            },
            "CreateTensor": lambda request: self._keep(self._array(request.tensor)),
            "GetTensor": self._get,
            "DeleteTensors": self._delete,
            "RunNetwork": self._run,
        }

    def upload(self, messages: Iterable[Message]) -> dict[str, Any]:
        first, *_ = messages = list(messages)
        header = first.header.tensor
        array = np.empty(header.shape, header.dtype)
        rest = array.data.cast("B")
        for chunk in (message.chunk for message in messages):
            rest[: len(chunk)] = chunk
            rest = rest[len(chunk) :]
        return self._keep(array)

    def download(self, request: Message) -> Iterator[dict[str, Any]]:
        array = self._tensors[request.id]
        yield {"header": type_of(array)}
        data = array.tobytes()
        for at in range(0, len(data), CHUNK_BYTES):
            yield {"chunk": data[at : at + CHUNK_BYTES]}

    def _array(self, tensor: Message) -> np.ndarray:
        if tensor.id:
            return self._tensors[tensor.id]
        return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)

    def _keep(self, array: np.ndarray) -> dict[str, Any]:
        handle = next(self._ids)
        self._tensors[handle] = array
        return {"tensor": {"id": handle, **type_of(array)}}

    def _get(self, request: Message) -> dict[str, Any]:
        array = self._tensors[request.id]
        return {"tensor": {"data": array.tobytes(), **type_of(array)}}

    def _delete(self, request: Message) -> dict[str, Any]:
        for handle in request.ids:
            self._tensors.pop(handle, None)
        return {}

    def _run(self, request: Message) -> dict[str, Any]:
        inputs = dict(zip(self._input_names, map(self._array, request.inputs), strict=True))
        begin = time.perf_counter()
        (y,) = self._session.run(["y"], inputs)
        stats = {"backend": "cpu", "compute_ms": (time.perf_counter() - begin) * 1e3}
        contents = {} if request.delivery == DELIVERY_DISCARD else {"data": y.tobytes()}
        return {"outputs": [{"name": "y", **type_of(y), **contents}], "stats": stats}


def add_methods(server: grpc.Server, behaviours: dict[str, Callable[..., object]]) -> None:
    def handler(name: str, behaviour: Callable[..., object]) -> grpc.RpcMethodHandler:
        method, response = SERVICE.methods_by_name[name], getattr(v1, f"{name}Response")
        sides = (
            "stream" if s else "unary" for s in (method.client_streaming, method.server_streaming)
        )
        return getattr(grpc, f"{'_'.join(sides)}_rpc_method_handler")(
            behaviour,
            getattr(v1, f"{name}Request").FromString,
            lambda fields: response(**fields).SerializeToString(),
        )

    handlers = {name: handler(name, behaviour) for name, behaviour in behaviours.items()}
    server.add_registered_method_handlers(SERVICE.full_name, handlers)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
    )


def serve_on_threads(service: Service, address: str) -> None:
    def plain(method: Callable[[Message], object], request: Message, _context: object) -> object:
        return method(request)

    methods: dict[str, Callable[[Message], object]] = {
        **service.unary_methods(),
        "UploadTensor": service.upload,
        "DownloadTensor": service.download,
    }
    server = grpc.server(ThreadPoolExecutor(WORKERS), options=CHANNEL_OPTIONS)
    add_methods(server, {name: partial(plain, method) for name, method in methods.items()})
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


async def serve_on_asyncio(service: Service, address: str) -> None:
    async def unary(method: Callable[[Message], object], request: Message, _: object) -> object:
        return method(request)

    async def upload(messages: AsyncIterator[Message], _context: object) -> object:
        return service.upload([message async for message in messages])

    async def download(request: Message, _context: object) -> AsyncIterator[object]:
        for fields in service.download(request):
            yield fields

    server = grpc.aio.server(options=CHANNEL_OPTIONS)
    methods = {name: partial(unary, method) for name, method in service.unary_methods().items()}
    add_methods(server, {**methods, "UploadTensor": upload, "DownloadTensor": download})
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("port", type=int, help="on loopback")
    parser.add_argument("threads", type=int)
    parser.add_argument("style", choices=["threads", "asyncio"])
    args = parser.parse_args()
    service, address = Service(args.model, args.threads), f"127.0.0.1:{args.port}"
    if args.style == "threads":
        serve_on_threads(service, address)
    else:
        asyncio.run(serve_on_asyncio(service, address))


if __name__ == "__main__":
    main()
