"""A connection and its session: the lease, and the release of what Python has collected."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import queue
import threading
import time

from opserve import errors, messages
from opserve._channel import Channel
from opserve._pipeline import Pending, Pipeline
from opserve._retry import with_retries
from opserve._server import PrivateServer
from opserve._values import DType, Shape, type_of

# Also the longest that a silent server can hold up `close`, per call.
_HOUSEKEEPING_TIMEOUT = 2.0
# Releases wait this long for an op to take them along, which saves a call.
_FLUSH_DELAY = 0.02


class Session:
    """Threads may share it.

    `release` and `stop` are for finalizers, which run on any thread between any two instructions.
    So those take no lock and make no call: they leave the work to the housekeeping thread.
    """

    def __init__(
        self, channel: Channel, timeout: float, max_attempts: int, server: PrivateServer | None
    ) -> None:
        """Takes over `channel`. Once it has a session, it also takes over `server`."""
        self.channel = channel
        self.max_attempts = max_attempts
        self._process = os.getpid()
        self._stopping = False
        self._flush_wanted = False
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._releasing = threading.Lock()
        self.dropped_networks: list[int] = []
        self.tensor_ids = itertools.count(1)  # For the outputs of ops that do not wait.
        self.backends: set[str] = set()  # Those that have run its ops and networks.
        self.has_fallen_back = False  # Whether a step of those ran on another back end.

        with contextlib.ExitStack() as resources:
            connection = resources.enter_context(channel.connection)
            self.service = messages.OpService(connection)
            self.diagnosis = messages.DiagnosisService(connection)
            self.tuning = messages.TuningService(connection)
            self.models = messages.ModelService(connection)
            request, deadline = messages.CreateSessionRequest(), time.monotonic() + timeout
            # A server that cannot be reached is reported at once, so that another can be asked.
            created = with_retries(
                lambda: channel.invoke(
                    self.service.CreateSession, request, deadline - time.monotonic()
                ),
                lambda failure: failure.reason == "QUEUE_FULL",
                max_attempts,
                deadline,
            )
            self._resources = contextlib.ExitStack()
            if server is not None:
                self._resources.enter_context(server)
            self._resources.enter_context(resources.pop_all())
        self.id = created.session_id
        self.pipeline = Pipeline(channel, self.id, max_attempts)
        self.dropped_tensors = self.pipeline.dropped

        # Two renewals in a row may then be lost.
        interval = min(max(created.lease_seconds / 4, 0.01), 60)
        self._housekeeper = threading.Thread(
            target=self._keep_house, args=(interval,), name="opserve-session", daemon=True
        )
        self._housekeeper.start()
        atexit.register(self.close)

    def note_run(self, stats: messages.RunStats) -> None:
        self.backends.add(stats.backend)
        self.has_fallen_back |= bool(stats.fallbacks)

    def check_open(self) -> None:
        if self._stopping:
            raise errors.closed()
        if os.getpid() != self._process:
            raise errors.FailedPreconditionError(
                "a client does not survive a fork; start processes with the spawn method",
                "CLIENT_CLOSED",
            )

    def release(self, dropped: list[int], dropped_id: int) -> None:
        dropped.append(dropped_id)
        if not self._flush_wanted:
            self._flush_wanted = True
            self._wake.put(None)

    def take_dropped_tensors(self) -> list[int]:
        """For the caller to delete, or else to release again."""
        with self._releasing:  # What another thread is deleting must not count against the quota.
            return self.pipeline.take_releases(prefers_stream=False)

    def submit(self, request: messages.RunOpsRequest, pending: Pending, deadline: float) -> None:
        if self._releasing.locked():  # Likewise.
            with self._releasing:
                pass
        self.pipeline.submit(request, pending, deadline)

    def flush(self, timeout: float = _HOUSEKEEPING_TIMEOUT) -> None:
        """Deletes what has been dropped, or has the pipeline do so after its ops.

        A failure is no fault of the call at hand.
        """
        timeout = min(timeout, _HOUSEKEEPING_TIMEOUT)
        with self._releasing:
            tensors = self.pipeline.take_releases(prefers_stream=True)
            networks = [self.dropped_networks.pop() for _ in range(len(self.dropped_networks))]
            try:
                if tensors:
                    request = messages.DeleteTensorsRequest(session_id=self.id, ids=tensors)
                    self.channel.invoke(self.service.DeleteTensors, request, timeout)
                    tensors = []
                while networks:
                    one = messages.DeleteNetworkRequest(
                        session_id=self.id, network_id=networks.pop()
                    )
                    self.channel.invoke(self.service.DeleteNetwork, one, timeout)
            except errors.Error as failure:
                if not isinstance(failure, errors.NotFoundError):
                    self.dropped_tensors.extend(tensors)
                self.dropped_networks.extend(networks)

    def stop(self) -> None:
        self._stopping = True
        self._wake.put(None)

    def close(self) -> None:
        self.stop()
        self._housekeeper.join()

    def _sleep(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            if not self._stopping:
                self._wake.get(timeout=max(seconds, 0))

    def _keep_house(self, interval: float) -> None:
        renewal = time.monotonic() + interval
        while True:
            self._sleep(renewal - time.monotonic())
            if self._flush_wanted:
                self._sleep(_FLUSH_DELAY)
            if self._stopping:
                break
            if time.monotonic() >= renewal:
                renewal = time.monotonic() + interval
                # If the session is lost, the caller's next call says so.
                with contextlib.suppress(errors.Error):
                    request = messages.RenewSessionRequest(session_id=self.id)
                    self.channel.invoke(self.service.RenewSession, request, _HOUSEKEEPING_TIMEOUT)
            self._flush_wanted = False
            self.flush()

        # Tensors keep their `stats`, unless that would take long.
        with contextlib.suppress(errors.Error):
            self.pipeline.wait(time.monotonic() + _HOUSEKEEPING_TIMEOUT)
        self.pipeline.close()
        # If this fails, the lease runs out.
        with self._resources, contextlib.suppress(errors.Error):
            farewell = messages.DeleteSessionRequest(session_id=self.id)
            self.channel.invoke(self.service.DeleteSession, farewell, _HOUSEKEEPING_TIMEOUT)
        atexit.unregister(self.close)


class Resident:
    """A tensor on the server, which is deleted there once this is collected."""

    __slots__ = ("_session", "dtype", "id", "pending", "shape")

    def __init__(
        self,
        session: Session,
        tensor_id: int,
        dtype: DType,
        shape: Shape,
        pending: Pending | None = None,
    ) -> None:
        """`pending` is the op that makes it, if that did not wait."""
        self._session = session
        self.id = tensor_id
        self.dtype = dtype
        self.shape = shape
        self.pending = pending

    @staticmethod
    def of(session: Session, message: messages.Tensor) -> Resident:
        return Resident(session, message.id, *type_of(message))

    def __del__(self) -> None:
        self._session.release(self._session.dropped_tensors, self.id)
