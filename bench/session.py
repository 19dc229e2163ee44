# mypy: disable-error-code="import-not-found, import-untyped"
"""A session over gRPC, which keeps networks and tensors between runs. The command line cannot."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from opserve import OpserveError, Server
from protocol import CHANNEL_OPTIONS, SERVICE, Message, call, v1

CHUNK_BYTES = 1 << 20

Arrays = Mapping[str, np.ndarray]


def encoded(arrays: Arrays) -> list[Message]:
    return [
        v1.Tensor(name=name, dtype=x.dtype.name, shape=x.shape, data=x.tobytes())
        for name, x in arrays.items()
    ]


def decoded(tensor: Message) -> np.ndarray:
    return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)


class Session:
    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel
        self._id = call(channel, "CreateSession").session_id
        self.call = partial(call, channel, session_id=self._id)

    def create(self, network: Message) -> int:
        return int(self.call("CreateNetwork", network=network).network.id)

    def load_onnx(self, model: Path) -> int:
        """Makes a network of a model that has no external data."""
        file_id = self.upload(np.memmap(model, np.uint8, "r"))
        network = self.call("ImportOnnx", model={"id": file_id}).network
        self.call("DeleteTensors", ids=[file_id])
        network_id = self.create(network)
        self.call("DeleteTensors", ids=[x.id for x in network.parameters if x.HasField("id")])
        return network_id

    def run(self, network_id: int, inputs: Arrays, precision: str = "") -> np.ndarray:
        """Gives the first output."""
        request = {"network_id": network_id, "options": {"precision": precision}}
        return decoded(self.call("RunNetwork", **request, inputs=encoded(inputs)).outputs[0])

    def tune(self, network_id: int, samples: list[Arrays], max_error: float) -> Message:
        request = v1.TuneRequest(session_id=self._id, network_id=network_id, max_error=max_error)
        for sample in samples:
            request.samples.add(inputs=encoded(sample))
        method = self._channel.unary_stream("/opserve.v1.TuningService/Tune")
        *_, last = method(request.SerializeToString())
        return v1.TuneResponse.FromString(last).tuning

    def upload(self, array: np.ndarray) -> int:
        """Makes a resident tensor."""
        data = array.reshape(-1).view(np.uint8)

        def requests() -> Iterator[bytes]:
            tensor = {"dtype": array.dtype.name, "shape": array.shape}
            header = {"session_id": self._id, "tensor": tensor}
            yield v1.UploadTensorRequest(header=header).SerializeToString()
            for start in range(0, data.size, CHUNK_BYTES):
                chunk = data[start : start + CHUNK_BYTES].tobytes()
                yield v1.UploadTensorRequest(chunk=chunk).SerializeToString()

        reply = self._channel.stream_unary(f"/{SERVICE.full_name}/UploadTensor")(requests())
        return int(v1.UploadTensorResponse.FromString(reply).tensor.id)

    def download(self, tensor_id: int) -> np.ndarray:
        request = v1.DownloadTensorRequest(session_id=self._id, id=tensor_id).SerializeToString()
        replies = self._channel.unary_stream(f"/{SERVICE.full_name}/DownloadTensor")(request)
        parts = list(map(v1.DownloadTensorResponse.FromString, replies))
        data, header = b"".join(part.chunk for part in parts), parts[0].header
        return np.frombuffer(data, header.dtype).reshape(header.shape)


@contextmanager
def connect(server: Server) -> Iterator[Session]:
    with grpc.insecure_channel(server.address, CHANNEL_OPTIONS) as channel:
        try:
            yield Session(channel)
        except grpc.RpcError as error:
            raise OpserveError(f"a call to opserved failed: {error.details()}") from error
