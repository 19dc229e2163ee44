"""A connection whose bytes go when a test says so."""

import socket
import struct
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing

from tests.support.server import PATIENCE_SECONDS

_DATA, _HEADERS, _SETTINGS, _CONTINUATION = 0, 1, 4, 9
_END_STREAM, _END_HEADERS = 1, 4


def prefix(length: int, is_compressed: bool = False) -> bytes:
    """What comes before a gRPC message."""
    return struct.pack(">BI", is_compressed, length)


class RawConnection:
    """HTTP/2 by hand, for the first 64 KiB of requests. It writes `cut` bytes at a time."""

    def __init__(self, address: str, cut: int = 1 << 20) -> None:
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        self._cut = cut
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        self._answers: dict[int, bytes] = defaultdict(bytes)
        self._ended: set[int] = set()
        self._last_stream = -1
        self._write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._frame(_SETTINGS, 0, 0, b"")

    def close(self) -> None:
        with closing(self._socket):
            self._replies.close()

    def open(self, method: str, more: Mapping[str, str] | None = None) -> int:
        headers = {":method": "POST", ":scheme": "http", ":path": f"/{method}", ":authority": "x"}
        headers |= {"content-type": "application/grpc", "te": "trailers", **(more or {})}
        block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
        self._last_stream += 2
        self._frame(_HEADERS, 0, self._last_stream, block[:20])
        self._frame(_CONTINUATION, _END_HEADERS, self._last_stream, block[20:])
        return self._last_stream

    def send(self, stream: int, data: bytes, is_last: bool = False) -> None:
        self._frame(_DATA, _END_STREAM if is_last else 0, stream, data)

    def answer(self, stream: int) -> bytes:
        """The payloads of the stream's frames, to its end."""
        while stream not in self._ended:
            length_and_kind, flags, target = struct.unpack(">IBI", self._replies.read(9))
            self._answers[target] += self._replies.read(length_and_kind >> 8)
            if length_and_kind & 0xFF == _HEADERS and flags & _END_STREAM:
                self._ended.add(target)
        return self._answers[stream]

    def _frame(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        self._write(struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload)

    def _write(self, data: bytes) -> None:
        for start in range(0, len(data), self._cut):
            self._socket.sendall(data[start : start + self._cut])
