"""Small ONNX models in Triton's layout, whose results NumPy gives too."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# Those that the protocol and opserve share, with ONNX's numbers for them.
DATATYPES = {
    "BOOL": TensorProto.BOOL,
    **{
        f"{sign}INT{bits}": getattr(TensorProto, f"{sign}INT{bits}")
        for sign in ("", "U")
        for bits in (8, 16, 32, 64)
    },
    "FP16": TensorProto.FLOAT16,
    "BF16": TensorProto.BFLOAT16,
    "FP32": TensorProto.FLOAT,
    "FP64": TensorProto.DOUBLE,
}
LABELS = ["cat", "dog", "æøå", "tiger shark"]
ODD_NAME = 'a "modèle" \\ 100%'

SIMPLE_CONFIG = """
name: "simple"
platform: "onnxruntime_onnx"
max_batch_size: 8
input [
  { name: "a" data_type: TYPE_FP32 dims: [ 4 ] },
  { name: "b" data_type: TYPE_FP32 dims: [ 4 ] }
]
output [
  { name: "sum" data_type: TYPE_FP32 dims: [ 4 ] label_filename: "labels.txt" },
  { name: "difference" data_type: TYPE_FP32 dims: [ 4 ] }
]
"""
# It waits so long for a full batch that requests which can meet always do.
BATCHED_CONFIG = """
max_batch_size: 8
dynamic_batching { max_queue_delay_microseconds: 200000 }
"""

Shapes = Mapping[str, Sequence[int | str]]


def model_bytes(
    nodes: list[object], inputs: Shapes, outputs: Shapes, datatype: str, **constants: np.ndarray
) -> bytes:
    def declare(shapes: Shapes) -> list[object]:
        return [helper.make_tensor_value_info(n, DATATYPES[datatype], s) for n, s in shapes.items()]

    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "test", declare(inputs), declare(outputs), weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return bytes(model.SerializeToString())


def simple() -> bytes:
    """The sum and the difference of a and b."""
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    row: list[int | str] = ["n", 4]
    return model_bytes(nodes, {"a": row, "b": row}, {"sum": row, "difference": row}, "FP32")


def plus(amount: float) -> bytes:
    """y is x plus the amount."""
    node = helper.make_node("Add", ["x", "amount"], ["y"])
    constant = np.array(amount, np.float32)
    return model_bytes([node], {"x": ["n", "m"]}, {"y": ["n", "m"]}, "FP32", amount=constant)


def transpose(datatype: str) -> bytes:
    node = helper.make_node("Transpose", ["x"], ["y"])
    return model_bytes([node], {"x": ["n", "m"]}, {"y": ["m", "n"]}, datatype)


def add_model(repository: Path, name: str, config: str | None, *versions: bytes) -> None:
    for number, model in enumerate(versions, 1):
        (repository / name / str(number)).mkdir(parents=True)
        (repository / name / str(number) / "model.onnx").write_bytes(model)
    if config is not None:
        (repository / name / "config.pbtxt").write_text(config)


def fill(repository: Path) -> None:
    add_model(repository, "simple", SIMPLE_CONFIG, simple())
    (repository / "simple" / "labels.txt").write_text("\n".join(LABELS), encoding="utf-8")
    add_model(repository, "batched", BATCHED_CONFIG, plus(1))
    add_model(repository, "versions", "version_policy { all {} }", plus(1), plus(2))
    add_model(repository, ODD_NAME, None, plus(1))
    add_model(repository, "broken", None, b"not a model")
    for datatype in DATATYPES:
        config = f'input {{ name: "x" data_type: TYPE_{datatype} dims: [-1, -1] }}'
        add_model(repository, f"transpose_{datatype}", config, transpose(datatype))
