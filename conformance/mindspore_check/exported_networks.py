"""Networks for MindSpore to export. Its compiler reads their source, so they are plain Python."""

# mypy: ignore-errors

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mindspore as ms
from mindspore import nn, ops

Shape = tuple[int, ...]


class Function(nn.Cell):
    """A function as a cell."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def construct(self, x, y):
        return self.function(x, y)


def lenet():
    return nn.SequentialCell(
        nn.Conv2d(1, 2, 3, pad_mode="valid"),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Conv2d(2, 3, 3, pad_mode="valid", has_bias=True),
        nn.ReLU(),
        nn.AvgPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(12, 6),
        nn.Dropout(p=0.5),
        nn.Dense(6, 4),
        nn.Softmax(),
    )


class ResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(
            nn.Conv2d(3, 4, 3, 2, "pad", 1),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, "same"),
        )
        self.block = nn.SequentialCell(
            nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4, eps=0.1), nn.ReLU(), nn.Conv2d(4, 4, 1)
        )
        self.head = nn.Dense(4, 3)

    def construct(self, x):
        x = self.stem(x)
        x = ops.relu(x + self.block(x))
        return self.head(ops.ReduceMean(keep_dims=True)(x, (2, 3)).view(x.shape[0], -1))


class InvertedResidual(nn.Cell):
    def __init__(self):
        super().__init__()
        self.expand = nn.SequentialCell(nn.Conv2d(2, 4, 1), nn.BatchNorm2d(4), nn.ReLU6())
        self.depthwise = nn.SequentialCell(nn.Conv2d(4, 4, 3, group=4, dilation=2), nn.HSwish())
        self.excite = nn.SequentialCell(nn.Conv2d(4, 4, 1, has_bias=True), nn.HSigmoid())
        self.project = nn.Conv2d(4, 2, 1)

    def construct(self, x):
        y = self.depthwise(self.expand(x))
        return x + self.project(y * self.excite(y.mean((2, 3), keep_dims=True)))


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.norm = nn.LayerNorm((8,), epsilon=1e-3)
        self.qkv = nn.Dense(8, 24)
        self.mlp = nn.SequentialCell(nn.Dense(8, 8), nn.GELU())

    def construct(self, tokens):
        x = self.embed(tokens)
        batch, length, width = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, length, 6, width // 2).transpose(0, 2, 1, 3)
        q, k, v = ops.Split(1, 3)(qkv)
        scores = ops.BatchMatMul(transpose_b=True)(q, k) * 0.5
        mixed = ops.BatchMatMul()(ops.Softmax()(scores), v)
        x = x + mixed.transpose(0, 2, 1, 3).reshape(batch, length, width)
        return x + self.mlp(x)


class Deformable(nn.Cell):
    def construct(self, x, weight, offsets):
        return ops.deformable_conv2d(x, weight, offsets, (2, 2), (1, 1, 1, 1), (0, 1, 1, 0))


class Volume(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv3d(2, 3, (1, 2, 3), (1, 2, 1), "pad", (0, 0, 1, 0, 1, 2), has_bias=True)

    def construct(self, x):
        x = self.conv(x)
        return ops.MaxPool3D(2, 1, "same")(x), ops.AvgPool3D((1, 2, 2), (1, 1, 2))(x)


class Upsample(nn.Cell):
    def __init__(self):
        super().__init__()
        self.deconv = nn.Conv2dTranspose(2, 3, 3, 2, "same", has_bias=True)
        self.padded = nn.Conv2dTranspose(2, 3, 3, 2, "pad", 1)

    def construct(self, x):
        nearest = ops.ResizeNearestNeighbor((5, 6))(x)
        bilinear = ops.interpolate(x, size=(5, 6), mode="bilinear", align_corners=True)
        return self.deconv(x), self.padded(x), ops.concat((nearest, bilinear), 1)


class Sequence1D(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.SequentialCell(
            nn.Conv1d(2, 4, 3, has_bias=True), nn.LeakyReLU(0.1), nn.MaxPool1d(2, 2), nn.Tanh()
        )

    def construct(self, x):
        return self.layers(x)


class Norms(nn.Cell):
    def __init__(self):
        super().__init__()
        self.group, self.prelu, self.batch = nn.GroupNorm(2, 4), nn.PReLU(4), nn.BatchNorm1d(4)

    def construct(self, x):
        return self.prelu(self.group(x)), nn.LogSoftmax()(self.batch(x.sum((2, 3))))


class Branches(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3, 3)

    def construct(self, x, y):
        if x.sum() > 0:
            x = self.dense(x)
            if y.sum() > 0:
                return x, y
        else:
            y = y * 2
        return x - y, y + 1


class Recurrence(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3, 3)

    def construct(self, x, count):
        total = x * 0
        while count > 0:
            x = ops.tanh(self.dense(x))
            total = total + x
            count = count - 1
        return total * 2, x


class Encoder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    def construct(self, x):
        return self.layer(x)


class Experts(nn.Cell):
    def __init__(self):
        super().__init__()
        self.experts = nn.CellList([nn.ReLU(), nn.Dense(3, 3), nn.Tanh()])

    def construct(self, x, index):
        return self.experts[index](x)


class Grow(nn.Cell):
    def __init__(self):
        super().__init__()
        self.same = nn.Conv2dTranspose(2, 2, 3, 2, "same")
        self.padded = nn.Conv2dTranspose(2, 2, (3, 4), 2, "pad", (1, 0, 2, 1))
        self.valid = nn.Conv2dTranspose(2, 2, 2, 3, "valid")

    def construct(self, x):
        size = (x.shape[2] * 2 + 1, x.shape[3] + 1)
        nearest, bilinear = ops.ResizeNearestNeighborV2(), ops.ResizeBilinearV2(True)
        return self.same(x), self.padded(x), self.valid(x), nearest(x, size), bilinear(x, size)


def nested_loops(x, count):
    i = count * 0
    while i < count:
        j = i * 0
        while j < i:
            x = x * 0.5 + 1 if x.sum() > 0 else x + 2
            j = j + 1
        x = x - 1.5
        i = i + 1
    return x


def early_exits(x, count):
    while count > 0:
        count = count - 1
        if count == 2:
            continue
        x = x + 1
        if x.sum() > 12:
            break
        if x.max() > 4:
            return -x
    return x * 2


def two_loops(x, count):
    i = count * 0
    while i < count:
        x = x + 1
        i = i + 1
    while i > 1:
        x = x * 0.5
        i = i - 1
    return x


def rows(x, y):
    total = y.sum()
    i = 0
    while i < x.shape[0]:
        total = total + x[i].max()
        i += 1
    return total


def pairs(x, y):
    pair, count = (x, y), ms.Tensor(0, ms.int32)
    while count < 3:
        pair = (pair[1], pair[0] + pair[1])
        count = count + 1
    return pair


def over_range(x, y):
    for i in range(x.shape[0]):
        y = y + x[i]
    return y


def checked(x, y):
    if x.shape[1] > 5:
        raise ValueError("x is too wide")
    return x + 1 if x.shape[0] > 2 and x.shape[1] != 3 else y


def padding(x, y):
    return ops.padding(x, 4), ops.Pad(((1, 0), (0, 2)))(y)


def tuples(x, y):
    return x, (x + y, (y.astype(ms.int32), x + y)), ms.Tensor([1.0, 2.0], ms.float32)


def arithmetic(x, y):
    return (2 - x) / 3 + x**2 - ops.sqrt(y.abs()), ops.maximum(x, y) * ops.sigmoid(-x).exp()


def reductions(x, y):
    return x.sum(1), x.sum(), x.mean(0, True), y.max(1), y.min(), x.argmax(1), x.cumsum(1)


def masks(x, y):
    return ops.select(x > y, x, y), ops.logical_and(x >= 0, y != 1), ops.clip_by_value(x, -1, 0.5)


def indexing(x, y):
    return x[:, 1], x[1:, ::2], x[-1], y[..., None], ops.stack([x, y], 1), ops.tile(x, (2, 1))


def sizes(x, y):
    batch, length = x.shape
    flat = x.reshape(batch * length)
    ones = ops.tile(x[:1, :1], (batch, 2))
    return flat, ones, y[:, : length - 1], x / length, ops.broadcast_to(y[:1], (batch, length))


def slices(x, y):
    last = x.shape[1] - 1
    parts = x[..., last], x[None, :0:-1, :last], x[1:, last:0:-1], ops.slice(y, (0, last), (-1, 1))
    return (
        *parts,
        ops.zeros(y.shape, ms.int32),
        ops.fill(ms.float32, x.shape, 2.0),
        *ops.topk(x, last),
    )


def numbers(x, y):
    rows, columns = x.shape
    scaled = x / columns**0.5, y * (rows / 4), x + x.size, y * len(y)
    return (*scaled, x - (rows - 7) // 2, x + (-rows) % 3, x.reshape(x.shape[::-1]))


def mint_ops(x, y):
    mint = ms.mint
    sums = mint.add(x, y, alpha=2), mint.sub(x, y), mint.mean(x, 1), mint.sum(x > 0, 1)
    return (
        *sums,
        mint.flatten(x),
        mint.argmax(x, 1),
        x.prod(1),
        x % y,
        x.clamp(0, 1),
        x.int() * 2.5,
    )


def products(x, y):
    return ops.matmul(x, y.T), ops.MatMul(transpose_a=True)(x, y), ops.gather(x, y.argmax(1), 1)


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Cell]
    # The inputs of each run: a shape for random floats, or else the integers. Sizes that differ
    # between the first and the last are dynamic.
    cases: list[list[Shape | int | list[list[int]]]]
    has_checkpoint: bool = False
    since: tuple[int, int] = (2, 0)  # The first release that is known to export it.


def _of(function: Callable[..., Any], *cases: Any, since: tuple[int, int] = (2, 0)) -> Network:
    return Network(lambda: Function(function), list(cases), since=since)


_PAIR = [(2, 3), (2, 3)]
_PAIRS = _PAIR, [(4, 5), (4, 5)]
_COUNTS = [[(2, 3), count] for count in (0, 1, 3, 4, 6)]

NETWORKS = {
    "lenet": Network(lenet, [[(2, 1, 14, 14)]], has_checkpoint=True),
    "lenet_dynamic": Network(lenet, [[(1, 1, 14, 14)], [(3, 1, 14, 14)]]),
    "resnet": Network(ResNet, [[(2, 3, 9, 9)]], has_checkpoint=True),
    "resnet_dynamic": Network(ResNet, [[(1, 3, 9, 9)], [(2, 3, 12, 7)]]),
    "inverted_residual": Network(InvertedResidual, [[(2, 2, 6, 6)]]),
    "transformer": Network(Transformer, [[[[1, 9, 3], [0, 2, 2]]]]),
    "transformer_dynamic": Network(Transformer, [[[[1, 9, 3], [0, 2, 2]]], [[[4, 5]]]]),
    "depthwise": Network(lambda: nn.Conv2d(3, 6, (2, 3), (2, 1), group=3), [[(1, 3, 6, 6)]]),
    "max_pool": Network(lambda: nn.MaxPool2d((3, 2), (2, 1), "same"), [[(1, 2, 6, 6)]]),
    "deformable": Network(Deformable, [[(1, 2, 3, 3), (2, 2, 2, 2), (1, 12, 3, 3)]]),
    "padding": _of(padding, [(2, 1), (2, 3)]),
    "volume": Network(Volume, [[(1, 2, 3, 4, 5)]]),
    "upsample": Network(Upsample, [[(1, 2, 3, 4)]]),
    "sequence": Network(Sequence1D, [[(2, 2, 8)]]),
    "norms": Network(Norms, [[(2, 4, 3, 3)]]),
    "branches": Network(Branches, [_PAIR] * 8),
    "recurrence": Network(Recurrence, _COUNTS),
    "nested_loops": _of(nested_loops, *_COUNTS),
    "early_exits": _of(early_exits, *_COUNTS),
    "two_loops": _of(two_loops, *_COUNTS),
    "rows": _of(rows, *_PAIRS),
    "tuples": _of(tuples, _PAIR),
    "arithmetic": _of(arithmetic, _PAIR),
    "reductions": _of(reductions, _PAIR),
    "masks": _of(masks, _PAIR),
    "indexing": _of(indexing, _PAIR),
    "indexing_dynamic": _of(indexing, *_PAIRS),
    "sizes": _of(sizes, *_PAIRS),
    "encoder": Network(Encoder, [[(2, 3, 8)]]),
    "encoder_dynamic": Network(Encoder, [[(2, 3, 8)], [(1, 5, 8)]], since=(2, 7)),
    "experts": Network(Experts, [[(2, 3), index] for index in (0, 1, 2, -1)], since=(2, 7)),
    "grow": Network(Grow, [[(1, 2, 2, 3)], [(2, 2, 3, 2)]], since=(2, 7)),
    "pairs": _of(pairs, _PAIR),
    "over_range": _of(over_range, *_PAIRS),
    "checked": _of(checked, *_PAIRS, since=(2, 7)),
    "slices": _of(slices, *_PAIRS, since=(2, 7)),
    "numbers": _of(numbers, *_PAIRS, since=(2, 7)),
    "mint_ops": _of(mint_ops, _PAIR, since=(2, 7)),
    "products": _of(products, _PAIR),
}
