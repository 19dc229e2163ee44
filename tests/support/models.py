"""Small ONNX models, and model repositories in Triton's layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array

Shapes = Mapping[str, Sequence[int | str] | None]

node = make_node


def model_bytes(
    nodes: Sequence[object],
    inputs: Shapes,
    outputs: Shapes,
    element_type: int = 1,
    **constants: np.ndarray,
) -> bytes:
    """A size that is a name may vary, and a shape of None has no rank.

    `element_type` is ONNX's number, and 1 is float32.
    """

    def declare(shapes: Shapes) -> list[object]:
        return [make_tensor_value_info(n, element_type, s) for n, s in shapes.items()]

    weights = [from_array(value, name) for name, value in constants.items()]
    graph = make_graph(nodes, "test", declare(inputs), declare(outputs), weights)
    model = make_model(graph, opset_imports=[make_opsetid("", 19)], ir_version=9)
    return bytes(model.SerializeToString())


def plus(amount: float) -> bytes:
    """y is the float32 matrix x plus the amount."""
    nodes = [node("Add", ["x", "amount"], ["y"])]
    constant = np.array(amount, np.float32)
    return model_bytes(nodes, {"x": ["n", "m"]}, {"y": ["n", "m"]}, amount=constant)


def maximum() -> bytes:
    """y holds the largest element of the float32 vector x."""
    return model_bytes([node("ReduceMax", ["x"], ["y"])], {"x": ["n"]}, {"y": [1]})


def add_model(repository: Path, name: str, config: str | None, *versions: bytes) -> None:
    """Writes versions 1, 2 and so on, each in one step, so also under a running server."""
    for number, model in enumerate(versions, 1):
        folder = repository / name / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".next").write_bytes(model)
        (folder / ".next").replace(folder / "model.onnx")
    if config is not None:
        (repository / name).mkdir(parents=True, exist_ok=True)
        (repository / name / "config.pbtxt").write_text(config)
