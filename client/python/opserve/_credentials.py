"""Who the client is and whom it trusts. No message or repr here shows a token or a key."""

from __future__ import annotations

import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, TypedDict

import grpc

from opserve.errors import invalid

File = str | os.PathLike[str]


class Credentials(TypedDict, total=False):
    """One that is left out comes from its variable, such as OPSERVE_TOKEN_FILE."""

    token: str | None
    """A bearer token."""
    token_file: File | None
    """A file whose first token is used."""
    tls: bool | None
    """Encrypts the connection. Each keyword below implies it, unless this one is False."""
    tls_ca: File | None
    """The authorities that may sign the server's certificate, as PEM. By default gRPC's own."""
    tls_cert: File | None
    """For mutual TLS, the client's certificate."""
    tls_key: File | None
    """Its key."""
    tls_server_name: str | None
    """The name that the server's certificate must bear, if not the host of its address."""


class _Hidden(dict[str, Any]):
    """pytest and debuggers show the variables of each frame that an error passes."""

    def __repr__(self) -> str:
        return "<credentials>"


def take_credentials(keywords: MutableMapping[str, Any]) -> dict[str, Any]:
    """Moves those that are set out of `keywords`, so that no traceback shows them there."""
    taken = _Hidden((name, keywords.pop(name, None)) for name in Credentials.__annotations__)
    return _Hidden((name, value) for name, value in taken.items() if value is not None)


class Security:
    """Credentials, with their files read. `transport` is None for plain text."""

    def __init__(self, given: dict[str, Any]) -> None:
        names = Credentials.__annotations__
        values = _Hidden((name, os.environ.get(f"OPSERVE_{name.upper()}")) for name in names)
        if given.keys() & {"token", "token_file"}:
            values.update(token=None, token_file=None)
        values.update(given)

        self.headers = _headers(values)
        self.server_name = ""
        self.transport: grpc.ChannelCredentials | None = None
        if not _uses_tls(values):
            return
        if bool(values["tls_cert"]) != bool(values["tls_key"]):
            raise invalid("a client certificate needs both tls_cert and tls_key")
        self.server_name = values["tls_server_name"] or ""
        pem = _Hidden(
            root_certificates=_read_pem(values["tls_ca"], "CERTIFICATE"),
            private_key=_read_pem(values["tls_key"], "PRIVATE KEY"),
            certificate_chain=_read_pem(values["tls_cert"], "CERTIFICATE"),
        )
        self.transport = grpc.ssl_channel_credentials(**pem)


def _uses_tls(values: _Hidden) -> bool:
    asked = values["tls"]
    if asked is False:
        return False
    if isinstance(asked, str):
        if asked.lower() not in ("", "0", "false", "no", "1", "true", "yes"):
            raise invalid(f"OPSERVE_TLS must be 1 or 0, got {asked!r}")
        asked = asked.lower() in ("1", "true", "yes")
    return bool(asked) or any(values[name] for name in values if name.startswith("tls_"))


def _headers(values: _Hidden) -> _Hidden:
    file = None if values["token"] else values["token_file"]
    if file:
        values["token"] = _first_token(_read(file, "the token file "))
    values["token"] = (values["token"] or "").strip()
    if file and not values["token"]:
        raise invalid(f"the token file {file}: it holds no token", "INVALID_FILE")
    if not (values["token"].isascii() and values["token"].isprintable()):
        where, reason = (
            (f"the token file {file}: ", "INVALID_FILE") if file else ("", "INVALID_REQUEST")
        )
        raise invalid(f"{where}a token may hold only printable ASCII characters", reason)
    return _Hidden({"authorization": f"Bearer {values['token']}"} if values["token"] else {})


def _first_token(contents: _Hidden) -> str:
    lines = (line.strip() for line in contents["bytes"].splitlines())
    return next((line for line in lines if line and not line.startswith(b"#")), b"").decode(
        "latin-1"
    )


def _read(file: File, role: str = "") -> _Hidden:
    try:
        contents = _Hidden(bytes=Path(file).read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise invalid(f"{role}{file}: cannot read it: {error.strerror}", "INVALID_FILE") from None
    if b"\0" in contents["bytes"]:
        message = f"{role}{file}: it is binary or UTF-16; save it as UTF-8 text"
        raise invalid(message, "INVALID_FILE")
    return contents


def _read_pem(file: File | None, kind: str) -> bytes | None:
    if not file:
        return None
    contents = _read(file)
    if f"{kind}-----".encode() not in contents["bytes"]:
        raise invalid(f"{file}: it holds no {kind.lower()} in PEM form", "INVALID_FILE")
    if b"ENCRYPTED" in contents["bytes"]:
        message = f"{file}: the key has a passphrase; `openssl pkey` writes it without"
        raise invalid(message, "INVALID_FILE")
    return bytes(contents["bytes"])
