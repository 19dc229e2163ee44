"""A connection and its session: the lease, and the release of what Python has collected."""

from __future__ import annotations

import atexit
import contextlib
import os
import queue
import threading
import time
from collections import deque

import grpc

from opserve import errors, messages
from opserve._server import PrivateServer
from opserve._values import DType, Shape

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Otherwise a new client inherits the reconnection delay of an earlier one that failed.
    ("grpc.use_local_subchannel_pool", 1),
]
# Also the longest that a silent server can hold up `close`, per call.
_HOUSEKEEPING_TIMEOUT = 2.0
# Releases wait this long for an op to take them along, which saves a call.
_FLUSH_DELAY = 0.02


class Session:
    """Threads may share it.

    `release` and `stop` are for finalizers, which run on any thread between any two instructions.
    So those take no lock and make no call: they leave the work to the housekeeping thread.
    """

    def __init__(self, address: str, timeout: float, server: PrivateServer | None) -> None:
        """Takes over `server`, and closes it last."""
        self.address = address
        self._process = os.getpid()
        self._stopping = False
        self._flush_wanted = False
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._releasing = threading.Lock()
        self.dropped_tensors: deque[int] = deque()
        self.dropped_networks: deque[int] = deque()

        with contextlib.ExitStack() as resources:
            if server is not None:
                resources.enter_context(server)
            channel = resources.enter_context(grpc.insecure_channel(address, _CHANNEL_OPTIONS))
            self.service = messages.OpService(channel)
            self.diagnosis = messages.DiagnosisService(channel)
            self.models = messages.ModelService(channel)
            try:
                created = self.service.CreateSession(messages.CreateSessionRequest(), timeout)
            except grpc.RpcError as failure:
                raise errors.from_grpc(failure, address) from None
            self._resources = resources.pop_all()
        self.id = created.session_id

        # Two renewals in a row may then be lost.
        interval = min(max(created.lease_seconds / 4, 0.01), 60)
        self._housekeeper = threading.Thread(
            target=self._keep_house, args=(interval,), name="opserve-session", daemon=True
        )
        self._housekeeper.start()
        atexit.register(self.close)

    def check_open(self) -> None:
        if self._stopping:
            raise errors.FailedPreconditionError("the client is closed", "CLIENT_CLOSED")
        if os.getpid() != self._process:
            raise errors.FailedPreconditionError(
                "a client does not survive a fork; start processes with the spawn method",
                "CLIENT_CLOSED",
            )

    def release(self, dropped: deque[int], dropped_id: int) -> None:
        dropped.append(dropped_id)
        if not self._flush_wanted:
            self._flush_wanted = True
            self._wake.put(None)

    def take_dropped_tensors(self) -> list[int]:
        """For the caller to delete, or else to release again."""
        with self._releasing:  # What another thread is deleting must not count against the quota.
            return _drain(self.dropped_tensors)

    def flush(self, timeout: float = _HOUSEKEEPING_TIMEOUT) -> None:
        """Deletes what has been dropped. A failure is no fault of the call at hand."""
        timeout = min(timeout, _HOUSEKEEPING_TIMEOUT)
        with self._releasing:
            tensors, networks = _drain(self.dropped_tensors), _drain(self.dropped_networks)
            try:
                if tensors:
                    request = messages.DeleteTensorsRequest(session_id=self.id, ids=tensors)
                    self.service.DeleteTensors(request, timeout)
                    tensors = []
                while networks:
                    one = messages.DeleteNetworkRequest(
                        session_id=self.id, network_id=networks.pop()
                    )
                    self.service.DeleteNetwork(one, timeout)
            except grpc.RpcError as failure:
                if failure.code() != grpc.StatusCode.NOT_FOUND:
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
                with contextlib.suppress(grpc.RpcError):
                    request = messages.RenewSessionRequest(session_id=self.id)
                    self.service.RenewSession(request, _HOUSEKEEPING_TIMEOUT)
            self._flush_wanted = False
            self.flush()

        # If this fails, the lease runs out.
        with self._resources, contextlib.suppress(grpc.RpcError):
            farewell = messages.DeleteSessionRequest(session_id=self.id)
            self.service.DeleteSession(farewell, _HOUSEKEEPING_TIMEOUT)
        atexit.unregister(self.close)


def _drain(dropped: deque[int]) -> list[int]:
    return [dropped.popleft() for _ in range(len(dropped))]


class Resident:
    """A tensor on the server, which is deleted there once this is collected."""

    def __init__(self, session: Session, message: messages.Tensor) -> None:
        self._session = session
        self.id = message.id
        self.dtype = DType(message.dtype)
        self.shape: Shape = tuple(message.shape)

    def __del__(self) -> None:
        self._session.release(self._session.dropped_tensors, self.id)
