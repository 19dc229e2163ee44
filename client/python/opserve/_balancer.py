"""Takes turns between the replicas behind a list of addresses."""

from __future__ import annotations

import dataclasses
import itertools
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from opserve import _retry
from opserve._address import Address, AddressBook
from opserve._channel import Channel
from opserve._credentials import Security
from opserve._server import PrivateServer
from opserve._session import Session
from opserve.errors import Error, UnauthenticatedError, closed, invalid

_CONNECT_TIMEOUT = 10.0
_REST = 1.0
_LOOK_UP_INTERVAL = 5.0
# A call waits no longer for a look-up, since it has the addresses of the last one.
_REPEATED_LOOK_UP_TIMEOUT = 0.2
# Keeps one call from adding to the load of every replica in a pool that is full.
_MAX_REPLICAS_PER_ATTEMPT = 3

_Result = TypeVar("_Result")


@dataclasses.dataclass(eq=False)
class _Replica:
    address: Address
    channel: Channel | None = None  # Made by the first stateless call.
    rests_until: float = 0


class Balancer:
    """A replica that fails is passed over for a moment, unless no other is left.

    Threads may share it.
    """

    def __init__(
        self, addresses: str, credentials: dict[str, Any], max_attempts: int, timeout: float | None
    ) -> None:
        if max_attempts < 1:
            raise invalid(f"max_attempts must be at least 1, got {max_attempts}")
        self._book = AddressBook(addresses)
        self._security = Security(credentials)
        self._max_attempts = max_attempts
        self._connect_timeout = (
            _CONNECT_TIMEOUT if timeout is None else min(_CONNECT_TIMEOUT, timeout)
        )
        self._lock = threading.Lock()
        self._replicas: list[_Replica] = []
        # Clients that make one call each would otherwise all pick the same replica.
        self._turns = itertools.count(secrets.randbits(32))
        self._next_look_up = 0.0
        self._is_closed = False
        self._look_up_if_due(self._connect_timeout)

    def open_session(self, server: PrivateServer | None = None) -> Session:
        """On a connection of its own, to the first replica that takes it."""

        def attempt(replica: _Replica) -> Session:
            channel = Channel(replica.address, self._security)
            return Session(channel, self._connect_timeout, self._max_attempts, server)

        return self._first_success(attempt, lambda x: not isinstance(x, UnauthenticatedError), None)

    def call(self, attempt: Callable[[Channel], _Result], deadline: float) -> _Result:
        """Repeats `attempt`, which must be safe to repeat, while it fails by a replica's fault."""

        def ask_a_few() -> _Result:
            return self._first_success(
                lambda replica: attempt(self._channel_of(replica)),
                _retry.is_replicas_fault,
                _MAX_REPLICAS_PER_ATTEMPT,
            )

        return _retry.with_retries(ask_a_few, _retry.is_passing, self._max_attempts, deadline)

    def close(self) -> None:
        """Ends the stateless calls. Sessions go on."""
        with self._lock:
            self._is_closed = True
            for replica in self._replicas:
                if replica.channel is not None:
                    replica.channel.connection.close()

    def _first_success(
        self,
        attempt: Callable[[_Replica], _Result],
        tries_another: Callable[[Error], bool],
        limit: int | None,
    ) -> _Result:
        self._look_up_if_due(_REPEATED_LOOK_UP_TIMEOUT)
        failure = None
        for replica in itertools.islice(self._in_turn(), limit):
            try:
                return attempt(replica)
            except Error as error:
                if not tries_another(error):
                    raise
                failure = _retry.more_telling(failure, error)
                replica.rests_until = time.monotonic() + _REST
        assert failure is not None
        raise failure

    def _in_turn(self) -> Iterator[_Replica]:
        tried: list[_Replica] = []
        while replica := self._pick(tried):
            tried.append(replica)
            yield replica

    def _pick(self, tried: list[_Replica]) -> _Replica | None:
        with self._lock:
            for may_rest, _ in itertools.product((False, True), self._replicas):
                replica = self._replicas[next(self._turns) % len(self._replicas)]
                if (may_rest or replica.rests_until <= time.monotonic()) and replica not in tried:
                    return replica
        return None

    def _channel_of(self, replica: _Replica) -> Channel:
        with self._lock:
            if self._is_closed:
                raise closed()
            if replica.channel is None:
                replica.channel = Channel(replica.address, self._security, is_stateless=True)
            return replica.channel

    def _look_up_if_due(self, timeout: float) -> None:
        with self._lock:
            if time.monotonic() < self._next_look_up:
                return
            self._next_look_up = time.monotonic() + _LOOK_UP_INTERVAL
        addresses = self._book.look_up(timeout)
        with self._lock:
            known = {replica.address: replica for replica in self._replicas}
            self._replicas = [known.get(address) or _Replica(address) for address in addresses]
