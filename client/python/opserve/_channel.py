"""The connection to one server."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from typing import Any, Protocol, TypeVar

import grpc

from opserve import errors
from opserve._address import SOCKETS, Address
from opserve._credentials import Security

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Otherwise a new client inherits the reconnection delay of an earlier one that failed.
    ("grpc.use_local_subchannel_pool", 1),
    # Short enough that a call's retries see a server that has come back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]
_STATELESS_OPTIONS = [
    # How long an attempt to connect may take, before another replica is asked.
    ("grpc.min_reconnect_backoff_ms", 5000),
    # How long sent bytes may go unacknowledged before a replica's machine counts as gone. gRPC
    # tells TCP so only with pings on, and servers hang up on those that come within five minutes.
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.keepalive_time_ms", 360_000),
]

_Request = TypeVar("_Request", contravariant=True)
_Response = TypeVar("_Response", covariant=True)
_Message = TypeVar("_Message")


class Method(Protocol[_Request, _Response]):
    def __call__(self, request: _Request, timeout: float, metadata: Any, /) -> _Response: ...


class Channel:
    """Threads may share it."""

    def __init__(self, address: Address, security: Security, *, is_stateless: bool = False) -> None:
        self.address = address
        transport = None if address.target.startswith(SOCKETS) else security.transport
        self._uses_tls = transport is not None
        self._has_token = bool(security.headers)
        self.headers = tuple(security.headers.items())
        options: list[tuple[str, int | str]] = list(_OPTIONS)
        if is_stateless:
            options += _STATELESS_OPTIONS
        else:
            # By this, a proxy can keep a session's calls on one replica.
            self.headers += (("opserve-affinity", secrets.token_hex(8)),)
        was_looked_up = address.target != address.given
        # $no_proxy lists names, and would not match their numbers.
        if was_looked_up or address.is_local:
            options.append(("grpc.enable_http_proxy", 0))
        if was_looked_up or security.server_name:
            options.append(("grpc.default_authority", security.server_name or address.given))
        self.connection = (
            grpc.insecure_channel(address.target, options)
            if transport is None
            else grpc.secure_channel(address.target, transport, options)
        )

    def time_left(self, deadline: float) -> float:
        """Until a deadline on the monotonic clock. It fails once there is none."""
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise errors.timed_out(str(self.address))
        return seconds

    def invoke(
        self, method: Method[_Request, _Response], request: _Request, timeout: float
    ) -> _Response:
        """One attempt."""
        # Not a generator's context manager: from Python 3.12 on, that ties an error into a cycle,
        # which keeps the tensors of every frame that it passed until the next collection.
        try:
            return method(request, timeout, self.headers)
        except grpc.RpcError as failure:
            raise self._translate(failure) from None

    def read(self, stream: Iterator[_Message]) -> Iterator[_Message]:
        """The messages of a stream that `invoke` has started."""
        try:
            yield from stream
        except grpc.RpcError as failure:
            raise self._translate(failure) from None

    def _translate(self, failure: grpc.RpcError) -> errors.Error:
        return errors.from_grpc(
            failure, str(self.address), uses_tls=self._uses_tls, has_token=self._has_token
        )
