"""Protobuf's encoding in pieces, for large contents, which a message would copy several times."""

from __future__ import annotations

Pieces = list[bytes | memoryview]


def varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def field(number: int, *contents: bytes | memoryview) -> Pieces:
    """A field of bytes, text or a message. Joined to an encoded message, it becomes part of it."""
    return [varint(number << 3 | 2) + varint(sum(map(len, contents))), *contents]
