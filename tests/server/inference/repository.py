"""Small ONNX models in Triton's layout, whose results NumPy gives too."""

from pathlib import Path

from onnx import TensorProto, helper

from tests.support.models import add_model, model_bytes, plus
from tests.support.pipelines import chain, recorder, recorder_config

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


def simple() -> bytes:
    """The sum and the difference of a and b."""
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    row: list[int | str] = ["n", 4]
    return model_bytes(nodes, {"a": row, "b": row}, {"sum": row, "difference": row})


def transpose(datatype: str) -> bytes:
    node = helper.make_node("Transpose", ["x"], ["y"])
    return model_bytes([node], {"x": ["n", "m"]}, {"y": ["m", "n"]}, DATATYPES[datatype])


def fill(repository: Path) -> None:
    add_model(repository, "simple", SIMPLE_CONFIG, simple())
    (repository / "simple" / "labels.txt").write_text("\n".join(LABELS), encoding="utf-8")
    add_model(repository, "batched", BATCHED_CONFIG, plus(1))
    add_model(repository, "versions", "version_policy { all {} }", plus(1), plus(2))
    add_model(repository, ODD_NAME, None, plus(1))
    add_model(repository, "broken", None, b"not a model")
    add_model(repository, "recorder", recorder_config(), recorder())
    add_model(repository, "chain", chain("versions", "versions"))
    for datatype in DATATYPES:
        config = f'input {{ name: "x" data_type: TYPE_{datatype} dims: [-1, -1] }}'
        add_model(repository, f"transpose_{datatype}", config, transpose(datatype))
