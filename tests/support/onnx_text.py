"""Models in ONNX's text syntax."""

from collections.abc import Sequence

import onnx.parser
import opserve
from numpy.testing import assert_array_equal
from numpy.typing import ArrayLike


def model(text: str, opset: int = 19) -> bytes:
    """`text` is a graph, and then any functions, which are of the domain `local`."""
    head = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]> test '
    return bytes(onnx.parser.parse_model(head + text).SerializeToString())


def expect(network: opserve.Network, inputs: Sequence[ArrayLike], **outputs: ArrayLike) -> None:
    """Checks the outputs' types and values on both of the host's back ends."""
    for backend in "cpu", "reference":
        got = network.run(*inputs, backend=backend).outputs
        for name, wanted in outputs.items():
            assert_array_equal(got[name], wanted, f"{name} on {backend}", strict=True)
