"""One call of the user's: its options, its deadline and the transfers that it needs."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

import grpc

from opserve import messages
from opserve._options import Options
from opserve._session import Resident, Session
from opserve._values import Array, Init
from opserve.errors import InternalError, from_grpc, timed_out

Value = Resident | Array | Init

_DEFAULT_TIMEOUT = 300.0
_MAX_TIMEOUT = 1e8  # gRPC takes one that overflows its clock as past.
_CHUNK_BYTES = 1 << 20
_MAX_INLINE_BYTES = 4 << 20
_MAX_INLINE_BYTES_PER_REQUEST = 32 << 20

_Request = TypeVar("_Request", contravariant=True)
_Response = TypeVar("_Response", covariant=True)


class _Method(Protocol[_Request, _Response]):
    def __call__(self, request: _Request, timeout: float, /) -> _Response: ...


class Call:
    def __init__(self, session: Session, options: Options) -> None:
        session.check_open()
        self.session = session
        self._options = options
        timeout = min(options.get("timeout", _DEFAULT_TIMEOUT), _MAX_TIMEOUT)
        self._deadline = time.monotonic() + timeout
        self._inline_bytes = 0
        self._kept: list[Resident] = []

    def run_options(self, vmap: messages.Vmap | None = None) -> messages.RunOptions:
        return messages.RunOptions(
            backend=self._options.get("backend"),
            precision=self._options.get("precision"),
            forbid_fallback=self._options.get("forbid_fallback"),
            exact=self._options.get("exact"),
            vmap=vmap,
        )

    def invoke(self, method: _Method[_Request, _Response], request: _Request) -> _Response:
        """Frees what has been dropped first, so that the call has that room."""
        self.session.flush(self._time_left())
        # Not a generator's context manager: from Python 3.12 on, that ties an error into a cycle,
        # which keeps the tensors of every frame that it passed until the next collection.
        try:
            return method(request, self._time_left())
        except grpc.RpcError as failure:
            raise from_grpc(failure, self.session.address) from None

    def run_op(self, request: messages.RunOpRequest) -> messages.RunOpResponse:
        """Like `invoke`, but dropped tensors are freed by the same message."""
        request.session_id = self.session.id
        request.release_ids.extend(self.session.take_dropped_tensors())
        try:
            return self.invoke(self.session.service.RunOp, request)
        except BaseException:
            for dropped in request.release_ids:
                self.session.release(self.session.dropped_tensors, dropped)
            raise

    def adopt(self, tensors: Sequence[messages.Tensor]) -> list[Resident]:
        return [Resident(self.session, tensor) for tensor in tensors]

    def keep(self, residents: Sequence[Resident]) -> None:
        """Holds tensors on the server until the call is over."""
        self._kept += residents

    def encode(self, value: Value, name: str = "") -> messages.Tensor:
        """For a request of this call. A large array is uploaded first."""
        if isinstance(value, Array):
            size = value.stored.nbytes
            if size > min(_MAX_INLINE_BYTES, _MAX_INLINE_BYTES_PER_REQUEST - self._inline_bytes):
                value = self.upload(value)
                self.keep([value])
            else:
                self._inline_bytes += size
        message = messages.Tensor(id=value.id) if isinstance(value, Resident) else _inline(value)
        message.name = name
        return message

    def upload(self, value: Array | Init) -> Resident:
        service = self.session.service
        request = messages.CreateTensorRequest(
            session_id=self.session.id, backend=self._options.get("backend")
        )
        if isinstance(value, Array) and value.stored.nbytes > _MAX_INLINE_BYTES:
            request.tensor.CopyFrom(value.header())
            tensor = self.invoke(service.UploadTensor, _chunks(request, value.buffer)).tensor
        else:
            request.tensor.CopyFrom(_inline(value))
            tensor = self.invoke(service.CreateTensor, request).tensor
        return Resident(self.session, tensor)

    def download(self, resident: Resident) -> Array:
        array = Array.empty(resident.dtype, resident.shape)
        buffer, done = array.buffer, 0
        for chunk in self._chunks_of(resident, len(buffer)):
            if done + len(chunk) <= len(buffer):
                buffer[done : done + len(chunk)] = chunk
            done += len(chunk)
        if done != len(buffer):
            raise InternalError(f"the server sent {done} bytes for {len(buffer)}", "INTERNAL")
        return array

    def receive(self, tensors: Sequence[messages.Tensor]) -> list[Array]:
        """For DELIVERY_BY_SIZE, which leaves the larger tensors on the server."""
        large = {x.id: Resident(self.session, x) for x in tensors if x.HasField("id")}
        return [self.download(large[x.id]) if x.id in large else _decode(x) for x in tensors]

    def _chunks_of(self, resident: Resident, size: int) -> Iterator[bytes]:
        service = self.session.service
        if size <= _MAX_INLINE_BYTES:
            whole = messages.GetTensorRequest(session_id=self.session.id, id=resident.id)
            yield self.invoke(service.GetTensor, whole).tensor.data
            return
        parts = messages.DownloadTensorRequest(session_id=self.session.id, id=resident.id)
        try:
            yield from (part.chunk for part in self.invoke(service.DownloadTensor, parts))
        except grpc.RpcError as failure:
            raise from_grpc(failure, self.session.address) from None

    def _time_left(self) -> float:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise timed_out(self.session.address)
        return seconds


def _decode(message: messages.Tensor) -> Array:
    array = Array.empty(message.dtype, message.shape)
    array.buffer[:] = message.data
    return array


def _inline(value: Array | Init) -> messages.Tensor:
    if isinstance(value, Init):
        return value.message()
    message = value.header()
    message.data = value.buffer.tobytes()
    return message


def _chunks(
    header: messages.CreateTensorRequest, buffer: memoryview
) -> Iterator[messages.UploadTensorRequest]:
    yield messages.UploadTensorRequest(header=header)
    for start in range(0, len(buffer), _CHUNK_BYTES):
        yield messages.UploadTensorRequest(chunk=buffer[start : start + _CHUNK_BYTES].tobytes())
