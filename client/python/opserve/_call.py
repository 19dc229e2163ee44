"""One call of the user's: its options, its deadline and the transfers that it needs."""

from __future__ import annotations

import copy
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from opserve import messages
from opserve._channel import Method
from opserve._options import Options
from opserve._pipeline import Pending
from opserve._retry import is_safe_to_retry, with_retries
from opserve._session import Resident, Session
from opserve._values import Array, Init, Type
from opserve.errors import InternalError

Encodable = Resident | Array | Init

_DEFAULT_TIMEOUT = 300.0
_MAX_TIMEOUT = 1e8  # gRPC takes one that overflows its clock as past.
_CHUNK_BYTES = 1 << 20
_MAX_INLINE_BYTES = 4 << 20
_MAX_INLINE_BYTES_PER_REQUEST = 32 << 20

_Request = TypeVar("_Request")
_Response = TypeVar("_Response")


def deadline_of(options: Options) -> float:
    """Of a call that starts now, on the monotonic clock."""
    return time.monotonic() + min(options.get("timeout", _DEFAULT_TIMEOUT), _MAX_TIMEOUT)


class Call:
    def __init__(self, session: Session, options: Options) -> None:
        session.check_open()
        self.session = session
        self._options = options
        self._deadline = deadline_of(options)
        self._inline_bytes = 0
        self._kept: list[Resident] = []

    @property
    def options_key(self) -> str:
        """Tells apart what `run_options` gives."""
        get = self._options.get
        return (
            f"{get('backend')} {get('precision')} {get('forbid_fallback')} {get('exact')} "
            f"{get('seed')}"
        )

    def run_options(self, vmap: messages.Vmap | None = None) -> messages.RunOptions:
        return messages.RunOptions(
            backend=self._options.get("backend"),
            precision=self._options.get("precision"),
            forbid_fallback=self._options.get("forbid_fallback"),
            exact=self._options.get("exact"),
            not_exact=not self._options.get("exact", True),
            seed=self._options.get("seed"),
            vmap=vmap,
        )

    def invoke(self, method: Method[_Request, _Response], request: _Request) -> _Response:
        """Comes after the ops so far, and after freeing what has been dropped, to have its room."""
        self.synchronize()
        return self.ask(method, request)

    def ask(self, method: Method[_Request, _Response], request: _Request) -> _Response:
        """Like `invoke`, for a request on which nothing that came before it bears."""
        return self._with_retries(type(request), lambda: self._send(method, request))

    def stream(self, method: Method[_Request, Any], request: _Request) -> Iterator[Any]:
        """Like `invoke`, for many replies and with no retry. Leaving early cancels the call."""
        self.synchronize()
        replies = self._send(method, request)
        try:
            yield from self.session.channel.read(replies)
        finally:
            replies.cancel()

    def run_op(self, request: messages.RunOpRequest) -> messages.RunOpResponse:
        """Like `invoke`, but dropped tensors are freed by the same message."""
        request.release_ids.extend(self.session.take_dropped_tensors())
        try:
            return self.invoke(self.session.service.RunOp, request)
        except BaseException:
            for dropped in request.release_ids:
                self.session.release(self.session.dropped_tensors, dropped)
            raise

    def submit(
        self,
        template: bytes,
        inputs: Sequence[Encodable],
        outputs: Sequence[Type],
        *,
        op: str,
        waits: bool,
    ) -> tuple[list[Resident], Pending]:
        """Sends an op behind the others. `template` is a RunOpsRequest of it, with no tensors."""
        session = self.session
        request = messages.RunOpsRequest.FromString(template)
        entry = request.entries[0]
        encoded = entry.op.inputs
        for x in inputs:
            # The stream keeps the order, so only a failure that is known matters.
            if isinstance(x, Resident) and (x.pending is None or x.pending.error is None):
                encoded.add(id=x.id)
            elif isinstance(x, Array) and x.is_small:
                encoded.add(dtype=x.dtype, shape=x.shape, data=x.stored.tobytes())
            else:
                encoded.append(self.encode(x))
        pending = Pending(op, None if waits else threading.current_thread())
        residents = [Resident(session, next(session.tensor_ids), *y, pending) for y in outputs]
        entry.output_ids.extend([y.id for y in residents])
        entry.timeout_seconds = session.channel.time_left(self._deadline)
        session.submit(request, pending, self._deadline)
        if waits:
            self.wait_for(pending)
        return residents, pending

    def synchronize(self) -> None:
        """Waits for the ops so far, and raises a failure that has not been reported yet."""
        self.session.flush(self.session.channel.time_left(self._deadline))
        self.session.pipeline.wait(self._deadline)
        self.session.pipeline.report()

    def wait_for(self, pending: Pending | None) -> None:
        """Raises its failure, however often it is asked."""
        if pending is not None and (not pending.is_answered or pending.error is not None):
            self.synchronize()
            if pending.error is not None:
                raise copy.copy(pending.error)

    def adopt(self, tensors: Sequence[messages.Tensor]) -> list[Resident]:
        return [Resident.of(self.session, tensor) for tensor in tensors]

    def keep(self, residents: Sequence[Resident]) -> None:
        """Holds tensors on the server until the call is over."""
        self._kept += residents

    def encode(self, value: Encodable, name: str = "") -> messages.Tensor:
        """For a request of this call. A large array is uploaded first."""
        if isinstance(value, Array):
            size = value.stored.nbytes
            if size > min(_MAX_INLINE_BYTES, _MAX_INLINE_BYTES_PER_REQUEST - self._inline_bytes):
                value = self.upload(value)
                self.keep([value])
            else:
                self._inline_bytes += size
        if isinstance(value, Resident):
            self.wait_for(value.pending)
        message = messages.Tensor(id=value.id) if isinstance(value, Resident) else value.message()
        message.name = name
        return message

    def upload(self, value: Array | Init) -> Resident:
        service = self.session.service
        request = messages.CreateTensorRequest(
            session_id=self.session.id, backend=self._options.get("backend")
        )
        if isinstance(value, Array) and value.stored.nbytes > _MAX_INLINE_BYTES:
            request.tensor.CopyFrom(value.header())
            self.synchronize()
            tensor = self._with_retries(
                messages.UploadTensorRequest,
                lambda: self._send(service.UploadTensor, _chunks(request, value.buffer)),
            ).tensor
        else:
            request.tensor.CopyFrom(value.message())
            tensor = self.invoke(service.CreateTensor, request).tensor
        return Resident.of(self.session, tensor)

    def download(self, resident: Resident) -> Array:
        self.synchronize()
        self.wait_for(resident.pending)
        array = Array.empty(resident.dtype, resident.shape)
        self._with_retries(
            messages.DownloadTensorRequest,
            lambda: _fill(array.buffer, self._chunks_of(resident, array.stored.nbytes)),
        )
        return array

    def receive(self, tensors: Sequence[messages.Tensor]) -> list[Array]:
        """For DELIVERY_BY_SIZE, which leaves the larger tensors on the server."""
        large = {x.id: Resident.of(self.session, x) for x in tensors if x.HasField("id")}
        return [self.download(large[x.id]) if x.id in large else _decode(x) for x in tensors]

    def _chunks_of(self, resident: Resident, size: int) -> Iterator[bytes]:
        service = self.session.service
        if size <= _MAX_INLINE_BYTES:
            whole = messages.GetTensorRequest(session_id=self.session.id, id=resident.id)
            yield self._send(service.GetTensor, whole).tensor.data
            return
        parts = messages.DownloadTensorRequest(session_id=self.session.id, id=resident.id)
        stream = self._send(service.DownloadTensor, parts)
        yield from (part.chunk for part in self.session.channel.read(stream))

    def _with_retries(self, request: type, attempt: Callable[[], _Response]) -> _Response:
        may_retry = functools.partial(is_safe_to_retry, request.__name__)
        return with_retries(attempt, may_retry, self.session.max_attempts, self._deadline)

    def _send(self, method: Method[_Request, _Response], request: _Request) -> _Response:
        channel = self.session.channel
        return channel.invoke(method, request, channel.time_left(self._deadline))


def _fill(buffer: memoryview, chunks: Iterable[bytes]) -> None:
    done = 0
    for chunk in chunks:
        if done + len(chunk) <= len(buffer):
            buffer[done : done + len(chunk)] = chunk
        done += len(chunk)
    if done != len(buffer):
        raise InternalError(f"the server sent {done} bytes for {len(buffer)}", "INTERNAL")


def _decode(message: messages.Tensor) -> Array:
    array = Array.empty(message.dtype, message.shape)
    array.buffer[:] = message.data
    return array


def _chunks(
    header: messages.CreateTensorRequest, buffer: memoryview
) -> Iterator[messages.UploadTensorRequest]:
    yield messages.UploadTensorRequest(header=header)
    for start in range(0, len(buffer), _CHUNK_BYTES):
        yield messages.UploadTensorRequest(chunk=buffer[start : start + _CHUNK_BYTES].tobytes())
