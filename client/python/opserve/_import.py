"""Sends the files of an ONNX or MindIR model, so that the server opens none."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from opserve import messages
from opserve._base_client import BaseClient
from opserve._call import Call
from opserve._interpreter import Concrete
from opserve._network import Network, create
from opserve._tensor import Tensor, as_tensor
from opserve._values import Array
from opserve.errors import Error, invalid

File = str | os.PathLike[str] | bytes

_MAX_MODEL_BYTES = 2**31 - 1  # The most that protobuf parses.
# graph.parameters.external_data.location of proto/mindspore/mindir.proto.
_MINDIR_LOCATION_FIELDS = (7, 3, 12, 1)


def load_onnx(client: BaseClient, model: File) -> Network:
    with _reading(client, model) as call:
        request = messages.ImportOnnxRequest(session_id=call.session.id)
        _add_model(call, request, model, "an ONNX", _onnx_locations)
        return _create(client, call, call.invoke(call.session.service.ImportOnnx, request).network)


def load_mindir(client: BaseClient, model: File, weights: File | None) -> Network:
    with _reading(client, model) as call:
        request = messages.ImportMindirRequest(session_id=call.session.id)
        # With a checkpoint, the model's own weights are not read.
        _add_model(call, request, model, "a MindIR", _mindir_locations if weights is None else None)
        if weights is not None:
            request.checkpoint.CopyFrom(call.encode(_as_vector(_contents(weights))))
        return _create(
            client, call, call.invoke(call.session.service.ImportMindir, request).network
        )


def load_checkpoint(client: BaseClient, file: File) -> dict[str, Tensor]:
    with _reading(client, file) as call:
        request = messages.ImportMindirRequest(
            session_id=call.session.id, checkpoint=call.encode(_as_vector(_contents(file)))
        )
        parameters = call.invoke(call.session.service.ImportMindir, request).network.parameters
    large = {x.id: x for x in call.adopt([x for x in parameters if x.HasField("id")])}
    return {
        x.name: Tensor(Concrete(client, large[x.id]))
        if x.id in large
        else as_tensor(client, call.receive([x])[0])
        for x in parameters
    }


@contextlib.contextmanager
def _reading(client: BaseClient, file: File) -> Iterator[Call]:
    """Errors name the file."""
    context = "" if isinstance(file, bytes) else f"{Path(file)}: "
    try:
        yield client._call({"backend": "cpu"})  # The server reads the files on the host.
    except OSError as error:
        raise _invalid_file(f"{context}cannot read {error.filename}: {error.strerror}") from None
    except Error as error:
        error.args = (f"{context}{error}",)
        raise


def _contents(file: File) -> bytes:
    return file if isinstance(file, bytes) else Path(file).read_bytes()


def _add_model(
    call: Call,
    request: messages.ImportOnnxRequest | messages.ImportMindirRequest,
    model: File,
    kind: str,
    locations_in: Callable[[bytes], Iterator[bytes]] | None,
) -> None:
    files = {}
    if not isinstance(model, bytes):
        path = Path(model)
        if path.stat().st_size > _MAX_MODEL_BYTES:
            raise _invalid_file(
                f"{kind} file must be under 2 GiB; save its weights as external data"
            )
        model = path.read_bytes()
        with contextlib.suppress(DecodeError):  # The server says what is wrong with it.
            found = locations_in(model) if locations_in else ()
            locations = {location.decode(errors="replace") for location in found}
            files = {location: _resolve(location, path) for location in locations}
    request.model.CopyFrom(call.encode(_as_vector(model)))
    for location, file in files.items():  # One at a time is in memory.
        request.files.append(call.encode(_as_vector(file.read_bytes()), location))


def _create(client: BaseClient, call: Call, network: messages.Network) -> Network:
    call.keep(call.adopt([tensor for tensor in network.parameters if tensor.HasField("id")]))
    return Network(client, create(call, network))


def _as_vector(contents: bytes) -> Array:
    return Array.of(np.frombuffer(contents, np.uint8))


def _invalid_file(message: str) -> Error:
    return invalid(message, "INVALID_FILE")


def _onnx_locations(model: bytes) -> Iterator[bytes]:
    return _locations_in(messages.OnnxOutline.FromString(model))


def _locations_in(outline: Any) -> Iterator[bytes]:
    if getattr(outline, "is_external", False):
        yield from (entry.value for entry in outline.external_data if entry.key == b"location")
    for field, value in outline.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _locations_in(part)


def _mindir_locations(
    message: bytes, fields: Sequence[int] = _MINDIR_LOCATION_FIELDS
) -> Iterator[bytes]:
    if not fields:
        yield message
        return
    for field in UnknownFieldSet(Empty.FromString(message)):
        if field.field_number == fields[0] and isinstance(field.data, bytes):
            yield from _mindir_locations(field.data, fields[1:])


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
