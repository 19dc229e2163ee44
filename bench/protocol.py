# mypy: disable-error-code="import-not-found, import-untyped"
"""opserve.v1 and opserve.models.v1 for Python, compiled from the .proto files on import."""

import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory

Message = Any  # Their classes are made at run time.

PROTO_FOLDER = Path(__file__).parents[1] / "proto"
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


def compile_messages() -> SimpleNamespace:
    with NamedTemporaryFile() as output:
        # In a process of its own: it deadlocks beside the protobuf library that PyTorch loads.
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO_FOLDER}"]
        flags = ["--include_imports", f"-o{output.name}", "opserve/v1/service.proto"]
        flags += ["opserve/v1/tuning.proto", "opserve/models/v1/models.proto"]
        subprocess.run([*protoc, *flags], check=True)
        classes = message_factory.GetMessages(
            descriptor_pb2.FileDescriptorSet.FromString(output.read()).file
        )
    return SimpleNamespace(**{name.rpartition(".v1.")[2]: c for name, c in classes.items()})


v1 = compile_messages()
SERVICE = v1.RunNetworkRequest.DESCRIPTOR.file.services_by_name["OpService"]
DELIVERY_DISCARD, DELIVERY_RESIDENT = (
    SERVICE.file.enum_types_by_name["Delivery"].values_by_name[name].number
    for name in ("DELIVERY_DISCARD", "DELIVERY_RESIDENT")
)


def call(channel: grpc.Channel, method: str, **fields: object) -> Message:
    """Of a unary method."""
    request = getattr(v1, f"{method}Request")(**fields)
    reply = channel.unary_unary(f"/{SERVICE.full_name}/{method}")(request.SerializeToString())
    return getattr(v1, f"{method}Response").FromString(reply)
