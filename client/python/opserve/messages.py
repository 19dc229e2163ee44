"""The messages and services of proto/opserve, by their names. messages.pyi lists them.

They are built from descriptors, in a pool of their own. So any version of protobuf will do, and
they cannot clash with another package's.
"""

from importlib import resources
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("opserve").joinpath("messages.binpb").read_bytes()
).file
_CLASSES = message_factory.GetMessages(list(_FILES))


def _stub_class(package: str, service: descriptor_pb2.ServiceDescriptorProto) -> type:
    def connect(stub: Any, channel: grpc.Channel) -> None:
        for method in service.method:
            sides = (method.client_streaming, method.server_streaming)
            bind = getattr(channel, "_".join("stream" if side else "unary" for side in sides))
            bound = bind(
                f"/{package}.{service.name}/{method.name}",
                _CLASSES[method.input_type[1:]].SerializeToString,
                _CLASSES[method.output_type[1:]].FromString,
            )
            setattr(stub, method.name, bound)

    return type(service.name, (), {"__init__": connect})


def _definitions(file: descriptor_pb2.FileDescriptorProto) -> dict[str, object]:
    return {
        **{value.name: value.number for enum in file.enum_type for value in enum.value},
        **{
            message.name: _CLASSES[f"{file.package}.{message.name}"]
            for message in file.message_type
        },
        **{service.name: _stub_class(file.package, service) for service in file.service},
    }


for _file in _FILES:
    if _file.package in ("opserve.v1", "opserve.models.v1", "opserve.infer.v1"):
        globals().update(_definitions(_file))

OnnxOutline = _CLASSES["opserve.outline.v1.Model"]
