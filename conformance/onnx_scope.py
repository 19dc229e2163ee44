"""What opserve promises to run, written down apart from opserve, and what a model has beyond it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx

OPS = """
Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast CastLike Ceil Clip Concat Constant
ConstantOfShape Conv ConvTranspose Cos CumSum DeformConv DepthToSpace Div Dropout Elu Equal Erf Exp
Expand Flatten Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool
Greater GreaterOrEqual GridSample GroupNormalization HardSigmoid HardSwish Identity If
InstanceNormalization IsNaN LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop MatMul
Max MaxPool Mean Min Mish Mod Mul Neg NonMaxSuppression NonZero Not Or PRelu Pad Pow Range
Reciprocal ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
ReduceSumSquare Relu Reshape Resize RoiAlign Round ScatterElements ScatterND Shape Sigmoid Sign Sin
Size Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu
Unsqueeze Where Xor
"""
DTYPES = """
bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float double
"""


@dataclass
class Beyond:
    """False if the model is in scope."""

    ops: set[str] = field(default_factory=set)
    function_ops: set[str] = field(default_factory=set)  # They may expand into ops in scope.
    interface_types: set[str] = field(default_factory=set)
    inner_types: set[str] = field(default_factory=set)
    is_training: bool = False

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def note_training(self, model: onnx.ModelProto, inputs: Mapping[str, np.ndarray]) -> None:
        for node in model.graph.node:
            self.is_training |= any(a.name == "training_mode" and a.i for a in node.attribute)
            if node.op_type == "Dropout" and len(node.input) == 3:
                self.is_training |= bool(inputs.get(node.input[2], False))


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


def has_body(node: onnx.NodeProto) -> bool:
    schema = onnx.defs.get_schema(node.op_type, domain=node.domain)
    return bool(schema.has_function or schema.has_context_dependent_function)


def beyond_scope(model: onnx.ModelProto) -> Beyond:
    graph, beyond = model.graph, Beyond()
    numbers = {tensor.data_type for tensor in graph.initializer}
    for node in all_nodes(graph):
        if node.domain or node.op_type not in OPS.split():
            (beyond.function_ops if has_body(node) else beyond.ops).add(node.op_type)
        numbers |= {a.t.data_type for a in node.attribute if a.HasField("t")}
        numbers |= {a.i for a in node.attribute if a.name == "to"}
    ours = set(DTYPES.split())
    beyond.inner_types = {element_type(number) for number in numbers} - ours
    beyond.interface_types = {type_name(value) for value in [*graph.input, *graph.output]} - ours
    return beyond
