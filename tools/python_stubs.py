"""Writes the Python client's messages.binpb and messages.pyi from the files in proto/.

usage: python_stubs.py PROTOC PROTO_FOLDER OUTPUT_FOLDER

protoc's own Python output refuses any runtime older than itself. Descriptors load in all of them.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2 as pb
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

SOURCES = [
    "opserve/v1/service.proto",
    "opserve/v1/diagnosis.proto",
    "opserve/v1/tuning.proto",
    "opserve/models/v1/models.proto",
    "opserve/infer/v1/infer.proto",
    "opserve/outline/v1/outline.proto",
]
PACKAGES = ("opserve.v1", "opserve.models.v1", "opserve.infer.v1")
SCALARS = {
    Field.TYPE_BOOL: "bool",
    Field.TYPE_BYTES: "bytes",
    Field.TYPE_DOUBLE: "float",
    Field.TYPE_FLOAT: "float",
    Field.TYPE_STRING: "str",
}
WELL_KNOWN = {
    "Any": "any_pb2.Any",
    "ListValue": "struct_pb2.ListValue",
    "Struct": "struct_pb2.Struct",
}
HEADER = """\
# Generated from proto/ by `./dev stubs`.
# fmt: off
# ruff: noqa
import builtins as _b
from collections.abc import Iterable, Mapping, MutableMapping

import grpc
from google.protobuf import any_pb2, struct_pb2
from google.protobuf.internal import containers
from google.protobuf.message import Message

OnnxOutline: type[Message]
"""


def class_name(full_name: str) -> str:
    if full_name.startswith(".google.protobuf."):
        return WELL_KNOWN[full_name.rpartition(".")[2]]
    return full_name.partition(".v1.")[2]


def element_type(field: Field) -> str:
    if field.type == Field.TYPE_MESSAGE:
        return class_name(field.type_name)
    return "_b." + SCALARS.get(field.type, "int")


def field_types(field: Field, owner: pb.DescriptorProto) -> tuple[str, str]:
    """What reading the field gives, and what the constructor takes for it."""
    element = element_type(field)
    if field.label != Field.LABEL_REPEATED:
        return element, element
    for nested in owner.nested_type:
        if nested.options.map_entry and element.endswith("." + nested.name):
            pair = ", ".join(map(element_type, nested.field))
            return f"MutableMapping[{pair}]", f"Mapping[{pair}]"
    kind = "Composite" if field.type == Field.TYPE_MESSAGE else "Scalar"
    return f"containers.Repeated{kind}FieldContainer[{element}]", f"Iterable[{element}]"


def enum_lines(enum: pb.EnumDescriptorProto) -> Iterator[str]:
    return (f"{value.name}: _b.int" for value in enum.value)


def message_lines(message: pb.DescriptorProto) -> Iterator[str]:
    body = [line for enum in message.enum_type for line in enum_lines(enum)]
    for nested in message.nested_type:
        if not nested.options.map_entry:
            body += message_lines(nested)
    parameters = ["self", "*"] if message.field else ["self"]
    for field in message.field:
        read, given = field_types(field, message)
        body.append(f"{field.name}: {read}")
        parameters.append(f"{field.name}: {given} | None = ...")
    body.append(f"def __init__({', '.join(parameters)}) -> None: ...")
    yield f"class {message.name}(Message):"
    yield from ("    " + line for line in body)


def service_lines(service: pb.ServiceDescriptorProto) -> Iterator[str]:
    yield f"class {service.name}:"
    for method in service.method:
        sides = (method.client_streaming, method.server_streaming)
        kind = "".join("Stream" if streams else "Unary" for streams in sides)
        types = f"{class_name(method.input_type)}, {class_name(method.output_type)}"
        yield f"    {method.name}: grpc.{kind}MultiCallable[{types}]"
    yield "    def __init__(self, channel: grpc.Channel) -> None: ..."


def main(protoc: str, proto_folder: str, output_folder: str) -> None:
    descriptors = Path(output_folder, "messages.binpb")
    flags = [f"-I{proto_folder}", "--include_imports", f"--descriptor_set_out={descriptors}"]
    subprocess.run([protoc, *flags, *SOURCES], check=True)

    blocks: list[Iterator[str]] = []
    for file in pb.FileDescriptorSet.FromString(descriptors.read_bytes()).file:
        if file.package in PACKAGES:
            blocks += map(enum_lines, file.enum_type)
            blocks += map(message_lines, file.message_type)
            blocks += map(service_lines, file.service)
    text = "".join("\n" + "\n".join(block) + "\n" for block in blocks)
    descriptors.with_suffix(".pyi").write_text(HEADER + text)


if __name__ == "__main__":
    main(*sys.argv[1:])
