"""ResNet-50, ViT-B and MiniLM, with the nodes that PyTorch exports, and weights that mean nothing.

Layers share their weights, which keeps the models small and changes no launch.
"""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, dtype: type[np.floating]) -> None:
        self.dtype = dtype
        self.nodes: list[object] = []
        self.constants: dict[str, np.ndarray] = {}

    def op(self, kind: str, *inputs: str, **attributes: object) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: np.ndarray) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def scalar(self, value: float) -> str:
        return self.constant(np.array(value, self.dtype))

    def weight(self, *shape: int, role: str = "") -> str:
        name = f"{role}{shape}"
        if name not in self.constants:
            self.constants[name] = np.full(shape, 1e-3 * len(self.constants), self.dtype)
        return name

    def linear(self, x: str, inputs: int, outputs: int, role: str = "") -> str:
        product = self.op("MatMul", x, self.weight(inputs, outputs, role=role))
        return self.op("Add", product, self.weight(outputs))

    def norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.weight(width), self.weight(width))

    def conv(self, x: str, channels: int, filters: int, taps: int, stride: int = 1) -> str:
        weights = self.weight(filters, channels, taps, taps), self.weight(filters)
        pads = [taps // 2 if taps % 2 else 0] * 4
        return self.op("Conv", x, *weights, strides=[stride] * 2, pads=pads)

    def attention(self, x: str, mask: str, length: int, width: int) -> str:
        size = width // 12

        def heads(role: str) -> str:
            split = self.op(
                "Reshape", self.linear(x, width, width, role), self.ints(-1, length, 12, size)
            )
            return self.op("Transpose", split, perm=[0, 2, 1, 3])

        q, k, v = heads("q"), heads("k"), heads("v")
        k = self.op("Transpose", self.op("Reshape", k, self.ints(-1, length, size)), perm=[0, 2, 1])
        k = self.op("Reshape", k, self.ints(-1, 12, size, length))
        q, k = (self.op("Mul", each, self.scalar(size**-0.25)) for each in (q, k))
        weights = self.op("Softmax", self.op("Add", self.op("MatMul", q, k), mask), axis=-1)
        weights = self.op("Where", self.op("IsNaN", weights), self.scalar(0), weights)
        y = self.op("Transpose", self.op("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.linear(self.op("Reshape", y, self.ints(-1, length, width)), width, width)

    def feed_forward(self, x: str, width: int) -> str:
        return self.linear(self.op("Gelu", self.linear(x, width, 4 * width)), 4 * width, width)

    def finish(self, output: str, rank: int, **inputs: tuple[int, Sequence[int]]) -> bytes:
        def declare(name: str, element_type: int, sizes: Sequence[int | None]) -> object:
            return helper.make_tensor_value_info(name, element_type, ["batch", *sizes])

        graph = helper.make_graph(
            self.nodes,
            "network",
            [declare(name, *kind) for name, kind in inputs.items()],
            [declare(output, self.element_type, [None] * (rank - 1))],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        return bytes(model.SerializeToString())

    @property
    def element_type(self) -> int:
        return int(helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))


def resnet50(dtype: type[np.floating]) -> bytes:
    b = Builder(dtype)
    x = b.op("Relu", b.conv("x", 3, 64, 7, 2))
    x, channels = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = b.op("Relu", b.conv(x, channels, width, 1))
            y = b.conv(b.op("Relu", b.conv(y, width, width, 3, stride)), width, 4 * width, 1)
            shortcut = b.conv(x, channels, 4 * width, 1, stride) if block == 0 else x
            x, channels = b.op("Relu", b.op("Add", y, shortcut)), 4 * width
    x = b.op("Flatten", b.op("GlobalAveragePool", x))
    logits = b.op("Gemm", x, b.weight(1000, 2048), b.weight(1000), transB=1)
    return b.finish(logits, 2, x=(b.element_type, (3, 224, 224)))


def vit(dtype: type[np.floating]) -> bytes:
    b = Builder(dtype)
    patches = b.op("Reshape", b.conv("x", 3, 768, 16, 16), b.ints(-1, 768, 196))
    batch = b.op("Shape", "x", end=1)
    token = b.op("Expand", b.weight(1, 1, 768), b.op("Concat", batch, b.ints(1, 1), axis=0))
    x = b.op("Concat", token, b.op("Transpose", patches, perm=[0, 2, 1]), axis=1)
    x = b.op("Add", x, b.weight(1, 197, 768))
    everything = b.constant(np.ones((1, 1, 197, 1), bool))
    seen = b.op("Expand", everything, b.op("Concat", batch, b.ints(1, 197, 197), axis=0))
    mask = b.op("Where", seen, b.scalar(0), b.scalar(float(np.finfo(dtype).min)))
    for _ in range(12):
        x = b.op("Add", b.attention(b.norm(x, 768), mask, 197, 768), x)
        x = b.op("Add", b.feed_forward(b.norm(x, 768), 768), x)
    first = b.op("Gather", b.norm(x, 768), b.constant(np.array(0, np.int64)), axis=1)
    logits = b.op("Gemm", first, b.weight(1000, 768), b.weight(1000), transB=1)
    return b.finish(logits, 2, x=(b.element_type, (3, 224, 224)))


def minilm(dtype: type[np.floating]) -> bytes:
    b = Builder(dtype)
    batch = b.op("Shape", "x", end=1)
    segments = b.op(
        "Expand",
        b.constant(np.zeros((1, 128), np.int64)),
        b.op("Concat", batch, b.ints(128), axis=0),
    )
    x = b.op(
        "Add", b.op("Gather", b.weight(30522, 384), "x"), b.op("Gather", b.weight(2, 384), segments)
    )
    x = b.norm(b.op("Add", x, b.weight(1, 128, 384)), 384)
    zero, one = (b.constant(np.array(n, np.int64)) for n in (0, 1))
    rows = b.op("Reshape", b.op("Range", zero, b.op("Squeeze", batch), one), b.ints(-1, 1, 1, 1, 1))
    columns = b.constant(np.arange(128).reshape(1, 1, 1, 128, 1))
    shape = b.op("Concat", batch, b.ints(1, 1, 128, 1), axis=0)
    places = b.op("Concat", *(b.op("Expand", each, shape) for each in (rows, columns)), axis=-1)
    seen = b.op("GatherND", b.op("Cast", "mask", to=TensorProto.BOOL), places)
    seen = b.op("And", b.constant(np.ones((1, 1, 128, 1), bool)), seen)
    mask = b.op("Where", seen, b.scalar(0), b.scalar(float(np.finfo(dtype).min)))
    for _ in range(6):
        x = b.norm(b.op("Add", b.attention(x, mask, 128, 384), x), 384)
        x = b.norm(b.op("Add", b.feed_forward(x, 384), x), 384)
    tokens = TensorProto.INT64, (128,)
    return b.finish(x, 3, x=tokens, mask=tokens)
