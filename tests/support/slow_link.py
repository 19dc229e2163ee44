"""A relay on loopback, through which a caller's bytes pass slowly, or stop."""

import math
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .server import HOST

_MOST_CHUNK_BYTES = 1 << 18


class SlowLink:
    """Callers connect to `address` in place of the server's. Replies pass at full speed,
    `latency` seconds late, and only while `passes_replies` is set.

    The server's address is HOST:PORT or unix:PATH. All connections share the rate, which may be
    changed. Once `stall_after` bytes have passed, it sets `stalled`
    and passes no more until `resume`. Closing it cuts the connections.
    """

    def __init__(
        self,
        server: str,
        bytes_per_second: float = math.inf,
        stall_after: float = math.inf,
        latency: float = 0,
    ) -> None:
        host, _, place = server.partition(":")
        self._family = socket.AF_UNIX if host == "unix" else socket.AF_INET
        self._server = place if host == "unix" else (host, int(place))
        self.bytes_per_second = bytes_per_second
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        self.stalled = threading.Event()
        self.passes_replies = threading.Event()
        self.passes_replies.set()
        self._latency = latency
        self._resumed = threading.Event()
        self._lock = threading.Lock()
        self._bytes_until_stall, self._free_at = stall_after, 0.0
        # Only the accepting thread adds to these.
        self._sockets: list[socket.socket] = []
        self._pumps: list[threading.Thread] = []
        self._accepting = _started(self._accept)

    def resume(self) -> None:
        self._resumed.set()

    def close(self) -> None:
        _cut(self._listener)
        self._accepting.join()
        _cut(*self._sockets)
        self.resume()
        self.passes_replies.set()
        for pump in self._pumps:
            pump.join()
        for each in (self._listener, *self._sockets):
            # Only a reset wakes a caller that waits to send into a full window.
            each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            each.close()

    def _accept(self) -> None:
        while True:
            try:
                caller = self._listener.accept()[0]
            except OSError:
                return
            server = socket.socket(self._family)
            self._sockets += [caller, server]
            if server.connect_ex(self._server) != 0:
                _cut(caller)
                continue
            for each in (caller, server):
                if each.family == socket.AF_INET:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pumps.append(_started(_pump, caller, server, self._receive_slowly))
            self._pumps.append(_started(_pump, server, caller, self._reply_receiver(server)))

    def _reply_receiver(self, server: socket.socket) -> Callable[[socket.socket], bytes]:
        """With a latency, a thread reads ahead, so that each reply is late by only that much."""
        arrivals: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def read_ahead() -> None:
            with suppress(OSError):
                while data := _receive(server):
                    arrivals.put((time.monotonic() + self._latency, data))
            arrivals.put((0, b""))

        def receive(source: socket.socket) -> bytes:
            due, data = arrivals.get() if self._latency else (0.0, _receive(source))
            if (delay := due - time.monotonic()) > 0:
                time.sleep(delay)
            self.passes_replies.wait()
            return data

        if self._latency:
            self._pumps.append(_started(read_ahead))
        return receive

    def _receive_slowly(self, source: socket.socket) -> bytes:
        rate = self.bytes_per_second
        data = source.recv(int(min(rate / 50 + 1, _MOST_CHUNK_BYTES)))
        with self._lock:
            self._bytes_until_stall -= len(data)
            must_stall = self._bytes_until_stall < 0
            # A sleep that overran is made up for, but an idle link saves nothing up.
            self._free_at = max(self._free_at, time.monotonic() - 0.05) + len(data) / rate
            delay = self._free_at - time.monotonic()
        if must_stall:
            self.stalled.set()
            self._resumed.wait()
        if delay > 0:
            time.sleep(delay)
        return data


def _started(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _cut(*sockets: socket.socket) -> None:
    """Unlike closing them, it wakes the threads that wait on them."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _receive(source: socket.socket) -> bytes:
    return source.recv(_MOST_CHUNK_BYTES)


def _pump(
    source: socket.socket, target: socket.socket, receive: Callable[[socket.socket], bytes]
) -> None:
    """Once the target has gone it discards, so that the source can go on to read its last words."""
    with suppress(OSError):
        while data := receive(source):
            with suppress(OSError):
                target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
