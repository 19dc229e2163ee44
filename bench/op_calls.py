"""Calls of single ops: drawn from each op's schema, or written out where a pattern matters."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from opserve import OpserveError

# In the operands and the results together.
ELEMENTS = {"small": 4_000, "large": 4_000_000}
ABSENT = np.empty(0, np.float32)


@dataclass
class OpCall:
    op: str
    operands: list[np.ndarray]
    attrs: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    # The inputs by which it is differentiated. The last operand is then the cotangent.
    wrt: list[int] = field(default_factory=list)

    def is_constant(self, position: int) -> bool:
        """Models hold shapes, axes and bounds as initializers."""
        x = self.operands[position]
        return position > 0 and not self.wrt and x.size <= (8 if x.dtype.kind == "i" else 4)

    def gradient(self, result: np.ndarray) -> "OpCall | None":
        wrt = [i for i, x in enumerate(self.operands) if x.dtype.kind == "f" and x.size > 4]
        if not wrt or result.dtype.kind != "f":
            return None
        cotangent = np.random.default_rng(0).random(result.shape).astype(result.dtype)
        return OpCall(self.op, [*self.operands, cotangent], self.attrs, self.outputs, wrt)

    def repeated(self, times: int) -> "OpCall":
        """The first operand grows along its first axis, as do those others that share that axis."""
        first = self.operands[0]

        def grown(position: int, x: np.ndarray) -> np.ndarray:
            shares = (
                x.ndim > 0 and x.shape[:1] == first.shape[:1] and not self.is_constant(position)
            )
            return np.concatenate([x] * times) if shares else x

        return replace(self, operands=[grown(i, x) for i, x in enumerate(self.operands)])

    def describe(self) -> str:
        shapes = " ".join("x".join(map(str, x.shape)) or "()" for x in self.operands)
        attrs = " ".join(f"{name}={json.dumps(x)}" for name, x in self.attrs.items())
        return f"{shapes} {attrs}".replace(".0,", ",").replace(".0]", "]").strip()


def draw(program: Path, address: str, op: str, seed: int, elements: int) -> OpCall:
    with TemporaryDirectory(prefix="opserve-bench-") as folder:
        command = [str(program), address, op, str(seed), str(elements), folder]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise OpserveError(done.stderr or f"draw_call ended with status {done.returncode}")
        drawn = json.loads(done.stdout)
        operands = [np.load(Path(folder, f"{i}.npy")) for i in range(drawn["operands"])]
    return OpCall(op, operands, drawn["attrs"], drawn["outputs"])


def patterns(seed: int) -> Iterator[OpCall]:
    """Uses that are common in models, and that a random draw seldom makes."""
    random = np.random.default_rng(seed)

    def near(size: int) -> int:
        return int(random.integers(size * 3 // 4, size * 5 // 4 + 1))

    def floats(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    def call(op: str, *operands: object, outputs: int = 1, **attrs: object) -> OpCall:
        return OpCall(f"onnx.{op}", list(map(np.asarray, operands)), attrs, outputs)

    side, rows, columns = near(96), near(1024), near(2048)
    image, matrix, table = (
        floats(2, near(64), side, side),
        floats(rows, columns),
        floats(near(40_000), 1000),
    )
    channels = image.shape[1]
    yield call("MaxPool", image, kernel_shape=[3, 3], dilations=[2, 2])
    yield call("MaxPool", image, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield call("Trilu", matrix)
    yield call("Pad", image, [0, 0, 3, 3, 0, 0, 3, 3], mode="reflect")
    yield call("GatherElements", matrix, random.integers(0, columns, matrix.shape), axis=1)
    yield call("GatherElements", table.ravel(), random.integers(0, table.size, 100))
    yield call("GatherND", table.reshape(-1, 1), random.integers(0, table.size, (100, 1)))
    yield call("Gather", table, random.integers(0, len(table), near(512)))
    corners = random.uniform(0, side / 2, (near(100), 2)).astype(np.float32)
    boxes = np.concatenate([corners, corners + side / 3], 1)
    sizes = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield OpCall("onnx.RoiAlign", [image, boxes, np.zeros(len(boxes), np.int64)], sizes)
    yield call("GridSample", image, random.uniform(-1, 1, (2, side, side, 2)).astype(np.float32))
    for mode in ("nearest", "linear", "cubic"):
        yield call("Resize", image, ABSENT, np.float32([1, 1, 2, 2]), mode=mode)
    photo = floats(1, 3, near(1080), near(1440))
    yield call("Resize", photo, ABSENT, ABSENT, [1, 3, 224, 224], mode="linear", antialias=1)
    yield call(
        "ConvTranspose", image, floats(channels, near(32), 4, 4), strides=[2, 2], pads=[1] * 4
    )
    yield call("TopK", matrix, [5], outputs=2)
    yield call("ArgMax", matrix, axis=1)
    yield call("CumSum", matrix, 0)
    yield call("Tile", floats(near(256), near(256)), [4, 8])
    yield call("Cast", matrix * 100, to=7)
    yield call("NonZero", matrix > 0.5)
    yield call("Slice", matrix, [-1], [-(2**62)], [1], [-1])
    yield call("Slice", image, [0, 0], [side, side], [2, 3], [2, 2])
    yield call("MatMul", floats(count := near(16384), 4, 4), floats(count, 4, 4))
