"""From what a user calls a server to the replicas behind it."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import socket
import threading

from opserve.errors import invalid

SOCKETS = ("unix:", "unix-abstract:")


@dataclasses.dataclass(frozen=True)
class Address:
    """One replica. Its certificate must bear the host of `given`, and gRPC connects to `target`."""

    given: str
    target: str

    def __str__(self) -> str:
        return self.given if self.given == self.target else f"{self.given} ({self.target})"


def split(addresses: str) -> list[str]:
    """The entries of a list with commas."""
    entries: list[str] = []
    for piece in filter(str.strip, addresses.split(",")):
        if entries and entries[-1].startswith(SOCKETS) and ":" not in piece:
            entries[-1] += "," + piece  # The comma was part of a path.
        else:
            entries.append(re.sub("^(dns:///|ipv[46]:)", "", piece.strip()))
    if not entries:
        raise invalid("the server's address is empty")
    return entries


def look_up(entry: str, timeout: float) -> list[Address]:
    """The numeric addresses of HOST:PORT.

    None for an entry of another form, or a name that is not found in time. gRPC then connects to
    the entry as it is, or says why it cannot.
    """
    host, _, port = entry.partition(":")
    if entry.startswith(SOCKETS) or not port.isdecimal():
        return []
    targets: list[str] = []

    def resolve() -> None:
        with contextlib.suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            ips = sorted({str(ip) for *_, (ip, *_) in found})
            targets.extend([f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for ip in ips])

    # getaddrinfo takes no timeout, so it is left to a thread.
    resolver = threading.Thread(target=resolve, name="opserve-look-up", daemon=True)
    resolver.start()
    resolver.join(timeout)
    return [Address(entry, target) for target in targets.copy()]
