"""What opserve leaves out of ONNX, written down apart from opserve. All else must be right."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass

import onnx

REFUSED_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
REFUSED_OPS = {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}
REFUSED_TYPES = ("string", "complex*", "float8*", "float4*", "map")

# A model may use these, but a request and a reply hold only tensors of whole bytes.
INNER_TYPES = ("sequence", "optional", "int4", "uint4", "int2", "uint2")

# With align_corners, ONNX's formula puts the last output on the last input, and so do PyTorch and
# ONNX Runtime. These expect the size before it is rounded down to be spanned.
CONTRADICTED = (
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
)

# These expect the draws of NumPy's generator, which ONNX does not ask for.
RANDOM = (
    "test_bernoulli*",
    "test_training_dropout",
    "test_training_dropout_default*",
    "test_training_dropout_mask",
)

# Where the true value is 0, these expect NumPy's rounding error of 1.9e-7.
ABSOLUTE_TOLERANCES = {"test_dft_inverse": 1e-6, "test_dft_inverse_opset19": 1e-6}


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Beyond:
    """What a model has that opserve refuses."""

    ops: set[str]
    types: set[str]
    interface_types: set[str]  # Of its own inputs and outputs. They may be fine inside it.

    @property
    def is_out_of_scope(self) -> bool:
        return bool(self.ops or self.types)


def element_type(number: int) -> str:
    return str(onnx.TensorProto.DataType.Name(number)).lower()


def type_name(value: onnx.ValueInfoProto) -> str:
    kind = str(value.type.WhichOneof("value")).removesuffix("_type")
    return element_type(value.type.tensor_type.elem_type) if kind == "tensor" else kind


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def beyond_scope(model: onnx.ModelProto) -> Beyond:
    graph, ops = model.graph, set()
    numbers = {tensor.data_type for tensor in graph.initializer}
    for node in all_nodes(graph):
        if node.domain in REFUSED_DOMAINS or node.op_type in REFUSED_OPS:
            ops.add(node.op_type)
        numbers |= {a.t.data_type for a in node.attribute if a.HasField("t")}
        numbers |= {a.i for a in node.attribute if a.name == "to"}
    interface = {type_name(value) for value in [*graph.input, *graph.output]}
    used = interface | {element_type(number) for number in numbers}
    return Beyond(
        ops,
        types={name for name in used if matches(name, REFUSED_TYPES)},
        interface_types={name for name in interface if matches(name, REFUSED_TYPES + INNER_TYPES)},
    )
