"""Sends an ONNX model and its external data, so that the server opens no file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message

from opserve import messages
from opserve._base_client import BaseClient
from opserve._network import Network, create
from opserve._values import Array
from opserve.errors import Error, invalid

_MAX_MODEL_BYTES = 2**31 - 1  # The most that protobuf parses.


def load(client: BaseClient, model: str | os.PathLike[str] | bytes) -> Network:
    if isinstance(model, bytes):
        return _import(client, model, {})
    path = Path(model)
    try:
        if path.stat().st_size > _MAX_MODEL_BYTES:
            raise _invalid_file(
                "an ONNX file must be under 2 GiB; save its weights as external data"
            )
        contents = path.read_bytes()
        files = {location: _resolve(location, path) for location in _locations(contents)}
        return _import(client, contents, files)
    except OSError as error:
        raise _invalid_file(f"{path}: cannot read {error.filename}: {error.strerror}") from None
    except Error as error:
        error.args = (f"{path}: {error}",)
        raise


def _import(client: BaseClient, contents: bytes, files: dict[str, Path]) -> Network:
    call = client._call({"backend": "cpu"})  # The server reads the files on the host.
    request = messages.ImportOnnxRequest(
        session_id=call.session.id, model=call.encode(_as_vector(contents))
    )
    for location, path in files.items():  # One at a time is in memory.
        request.files.append(call.encode(_as_vector(path.read_bytes()), location))
    network = call.invoke(call.session.service.ImportOnnx, request).network
    call.keep(call.adopt([tensor for tensor in network.parameters if tensor.HasField("id")]))
    return Network(client, create(call, network))


def _as_vector(contents: bytes) -> Array:
    return Array.of(np.frombuffer(contents, np.uint8))


def _invalid_file(message: str) -> Error:
    return invalid(message, "INVALID_FILE")


def _locations(contents: bytes) -> set[str]:
    try:
        return set(_locations_in(messages.OnnxOutline.FromString(contents)))
    except DecodeError:
        return set()  # The server says what is wrong with it.


def _locations_in(outline: Any) -> Iterator[str]:
    if getattr(outline, "is_external", False):
        for entry in outline.external_data:
            if entry.key == b"location":
                yield entry.value.decode(errors="replace")
    for field, value in outline.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _locations_in(part)


def _resolve(location: str, model: Path) -> Path:
    if Path(location).is_absolute() or ".." in Path(location).parts or "\0" in location:
        raise _invalid_file(
            f"external data {location!r}: a location must stay in the model's folder, so it cannot "
            "be absolute or hold '..'"
        )
    folder = Path(os.path.realpath(model.parent))
    path = Path(os.path.realpath(folder / location, strict=True))
    # In a download cache, the model and its data are both links into one other folder.
    if not path.is_relative_to(folder) and not path.is_relative_to(model.resolve().parent):
        raise _invalid_file(
            f"external data {location!r} links to {path}, outside the model's folder"
        )
    if not path.is_file():
        raise _invalid_file(f"external data {location!r} is not a file")
    return path
