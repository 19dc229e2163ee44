"""Sends ops over the RunOps stream, without waiting for their outcomes."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opserve import errors, messages
from opserve._channel import Channel
from opserve._retry import is_safe_to_retry, with_retries
from opserve._unreachable import CONNECTION_LOST

# How far callers may run ahead of the server. The first is also the most that a message may hold.
_MAX_UNANSWERED_OPS = 1024
_MAX_UNANSWERED_BYTES = 32 << 20
# The server starts on a message only once all of it is there.
_MAX_BATCH_BYTES = 1 << 20
# An older stream ends as soon as it is idle, so that it neither holds an aged connection open nor
# is cut by a proxy.
_STREAM_SECONDS = 1.0


class Pending:
    """An entry of the stream, and later its outcome."""

    __slots__ = ("caller", "error", "is_answered", "op", "stats")

    def __init__(self, op: str, caller: threading.Thread | None = None) -> None:
        """`caller` learns of a failure at its next wait, whatever that is for."""
        self.op = op
        self.caller = caller
        self.is_answered = False
        self.stats = b""  # Serialised, since a message would keep its whole batch in memory.
        self.error: errors.Error | None = None


@dataclasses.dataclass(slots=True)
class _Entry:
    pending: Pending
    message: bytes  # A request of one entry. Several, joined, are a request of them all.
    releases: Sequence[int]
    deadline: float
    offset: int  # The bytes of the entries before it.


@dataclasses.dataclass(eq=False)
class _Stream:
    expiry: float
    call: Any = None
    is_writable: bool = True
    has_expired: bool = False
    has_answered: bool = False


class Pipeline:
    """It also orders releases: a tensor may go only after every op sent so far that may name it.

    No op that may have run is sent twice. If a stream breaks, those that are unanswered fail, and
    the next op opens another. Threads may share it, and an interrupt leaves it consistent.
    """

    def __init__(self, channel: Channel, session_id: str, max_attempts: int) -> None:
        # Finalizers append to it with no lock. Only holders of the lock remove from it.
        self.dropped: list[int] = []
        self._channel = channel
        self._session_id = session_id
        self._max_attempts = max_attempts
        self._method: Any = channel.connection.stream_stream(
            "/opserve.v1.OpService/RunOps", None, messages.RunOpsResponse.FromString
        )
        self._lock = threading.Lock()
        self._has_work = threading.Condition(self._lock)
        self._has_outcomes = threading.Condition(self._lock)
        self._unanswered: deque[_Entry] = deque()
        self._sent = 0  # Of the unanswered.
        self._stream: _Stream | None = None
        self._unreported: dict[threading.Thread, errors.Error] = {}
        self._is_closed = False
        self._reader = threading.Thread(target=self._run, name="opserve-ops", daemon=True)
        self._reader.start()

    def submit(self, request: messages.RunOpsRequest, pending: Pending, deadline: float) -> None:
        """`request` has one entry, which takes releases along. It waits only if far ahead."""
        with self._lock:
            self._await(self._has_room, deadline)
            if self._is_closed:
                raise errors.closed()
            self._append(request, pending, deadline)

    def take_releases(self, *, prefers_stream: bool) -> list[int]:
        """The dropped tensors, for the caller to delete, unless they go behind the ops instead."""
        with self._lock:
            is_open = self._stream is not None and self._stream.is_writable
            if not self._unanswered and not (prefers_stream and is_open):
                ids = self.dropped[:]
                del self.dropped[: len(ids)]
                return ids
            if self.dropped:
                request = request_of(messages.RunOpRequest(session_id=self._session_id))
                self._append(request, Pending(""), time.monotonic())
            return []

    def wait(self, deadline: float) -> None:
        """For all that has been submitted."""
        with self._lock:
            if self._unanswered:
                last = self._unanswered[-1].pending
                self._await(lambda: last.is_answered, deadline)

    def report(self) -> None:
        """Raises the first failure since the last report, of this thread or of one that is over."""
        if not self._unreported:
            return
        with self._lock:
            this = threading.current_thread()
            callers = [one for one in self._unreported if one is this or not one.is_alive()]
            failures = [self._unreported.pop(caller) for caller in callers]
        if failures:
            raise _late(failures[0])

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._has_work.notify_all()
            call = self._stream.call if self._stream is not None else None
        if call is not None:
            call.cancel()
        self._reader.join()

    # These need the lock.

    def _has_room(self) -> bool:
        entries = self._unanswered
        return not entries or (
            len(entries) < _MAX_UNANSWERED_OPS
            and _end_of(entries[-1]) - entries[0].offset < _MAX_UNANSWERED_BYTES
        )

    def _await(self, condition: Callable[[], bool], deadline: float) -> None:
        while not condition():
            self._has_work.notify_all()  # An interrupt may have kept `_append` from it.
            self._has_outcomes.wait(self._channel.time_left(deadline))

    def _append(self, request: messages.RunOpsRequest, pending: Pending, deadline: float) -> None:
        releases = self.dropped[:]
        if releases:
            request.entries[0].op.release_ids.extend(releases)
        offset = _end_of(self._unanswered[-1]) if self._unanswered else 0
        message = request.SerializeToString()
        self._unanswered.append(_Entry(pending, message, releases, deadline, offset))
        del self.dropped[: len(releases)]
        if len(self._unanswered) <= self._sent + 1:  # Otherwise the first unsent one has done so.
            self._has_work.notify_all()

    def _answer(self, error: errors.Error | None) -> None:
        """The oldest entry."""
        entry = self._unanswered.popleft()
        pending = entry.pending
        if error is not None:
            error.op = error.op or pending.op
            pending.error = error
            self.dropped.extend(entry.releases)  # They may not have arrived.
            if pending.caller is not None:
                self._unreported.setdefault(pending.caller, error)
        pending.is_answered = True

    # These run on the reader's thread, and the last on one of gRPC's.

    def _run(self) -> None:
        while True:
            with self._lock:
                self._has_work.wait_for(lambda: self._unanswered or self._is_closed)
                if not self._unanswered:
                    return
                deadline = max(entry.deadline for entry in self._unanswered)
            try:
                with_retries(self._use_stream, self._may_resend, self._max_attempts, deadline)
            except errors.Error as failure:
                with self._lock:
                    while self._unanswered:
                        self._answer(copy.copy(errors.closed() if self._is_closed else failure))
                    self._has_outcomes.notify_all()

    def _may_resend(self, failure: errors.Error) -> bool:
        return not self._is_closed and (not self._sent or is_safe_to_retry("RunOps", failure))

    def _use_stream(self) -> None:
        """Returns if the stream has done some good, and no op is in doubt."""
        stream = _Stream(time.monotonic() + _STREAM_SECONDS)
        try:
            self._read(stream)
            if not stream.has_expired or self._sent:
                message = f"the server at {self._channel.address} closed the stream of ops"
                raise errors.UnavailableError(message, "SERVER_UNREACHABLE", cause=CONNECTION_LOST)
        except errors.Error as failure:
            if not (stream.has_answered and self._may_resend(failure)):
                raise

    def _read(self, stream: _Stream) -> None:
        with self._lock:
            if self._is_closed:
                raise errors.closed()
            self._stream, self._sent = stream, 0
        # The server repeats an op that meets a full queue, since later ones are already behind it.
        attempts = ("opserve-max-attempts", str(self._max_attempts))
        try:
            stream.call = self._method(
                self._batches(stream), None, (*self._channel.headers, attempts)
            )
            if self._is_closed:
                raise errors.closed()
            for response in self._channel.read(stream.call):
                self._receive(response.outcomes)
                stream.has_answered = True
        finally:
            with self._lock:
                self._stream, stream.is_writable = None, False
                self._has_work.notify_all()
            if stream.call is not None:
                stream.call.cancel()

    def _receive(self, outcomes: Sequence[messages.RunOpsResponse.Outcome]) -> None:
        with self._lock:
            if len(outcomes) > self._sent:
                raise errors.InternalError(
                    "the server answered an op that was not sent", "INTERNAL"
                )
            for outcome in outcomes:
                if outcome.HasField("error"):
                    self._answer(errors.from_status(outcome.error))
                else:
                    self._unanswered[0].pending.stats = outcome.result.stats.SerializeToString()
                    self._answer(None)
            self._sent -= len(outcomes)
            self._has_outcomes.notify_all()

    def _batches(self, stream: _Stream) -> Iterator[bytes]:
        """Ops that come while a message is being sent share the next one."""
        while True:
            with self._lock:
                while stream.is_writable and self._sent == len(self._unanswered):
                    seconds = stream.expiry - time.monotonic()
                    if seconds <= 0 and not self._unanswered:
                        stream.is_writable, stream.has_expired = False, True
                    else:
                        self._has_work.wait(seconds if seconds > 0 else _STREAM_SECONDS)
                if not stream.is_writable:
                    return
                limit = self._unanswered[self._sent].offset + _MAX_BATCH_BYTES
                unsent = itertools.islice(
                    self._unanswered, self._sent, self._sent + _MAX_UNANSWERED_OPS
                )
                batch = [entry.message for entry in unsent if entry.offset < limit]
                self._sent += len(batch)
            yield b"".join(batch)


def request_of(op: messages.RunOpRequest) -> messages.RunOpsRequest:
    return messages.RunOpsRequest(entries=[messages.RunOpsRequest.Entry(op=op)])


def _end_of(entry: _Entry) -> int:
    return entry.offset + len(entry.message)


def _late(failure: errors.Error) -> errors.Error:
    error = copy.copy(failure)
    error.args = (f"{failure} (in an earlier call of {failure.op}, which did not wait)",)
    return error
