"""Seeded random shapes of six kinds of op. They show whether the gains are general."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

import torch
import torch.nn.functional as F
from suite import Builder, Row
from torch import Tensor
from workloads import OnnxNode, Op, Shape, Workload

MEAN_BAR, LEAST_BAR = 1.5, 0.8
# Work that takes a core from tens of microseconds to tens of milliseconds.
ELEMENTS, FLOPS = (2e5, 8e6), (5e6, 3e9)
BATCHES = (1, 1, 1, 2, 4, 8, 16)
CHANNELS = (3, 16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512)
WIDTHS = (64, 96, 128, 256, 312, 384, 512, 768, 1000, 1024, 1536, 2048, 3072)


@dataclass
class Draw:
    label: str
    build: Builder
    is_in_range: bool


def within(amount: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= amount <= limits[1]


def text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def log_uniform(random: Random, low: int, high: int) -> int:
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def feature_map(random: Random, spatial_rank: int = 2) -> Shape:
    side = log_uniform(random, 7, 224)
    plane = (side, random.choice([side, round(side * random.uniform(0.6, 1.6))]))
    sizes = {1: (log_uniform(random, 100, 16000),), 2: plane, 3: (random.randint(4, 32), *plane)}
    return (random.choice(BATCHES), random.choice(CHANNELS), *sizes[spatial_rank])


def sequence(random: Random) -> Shape:
    return (random.choice(BATCHES), log_uniform(random, 16, 1024), random.choice(WIDTHS))


def exported(function: Callable[..., Tensor], *shapes: Shape) -> Builder:
    """Of a function whose operands are all inputs."""
    return lambda: Workload(Op(function), [torch.randn(shape) for shape in shapes])


def convolution(random: Random) -> Draw:
    rank = random.choice([1, 2, 2, 2, 2, 2, 2, 3])
    shape = feature_map(random, rank)
    channels, out_channels = shape[1], random.choice(CHANNELS[1:])
    kernel = random.choice([1, 1, 3, 3, 3, 3, 5, 7])
    stride = random.choice([1, 1, 2])
    dilation = random.choice([1, 1, 1, 1, 2]) if kernel > 1 and stride == 1 else 1
    groups = random.choice([1, 1, 1, 1, math.gcd(channels, 4), channels if kernel > 1 else 1])
    if groups == channels:
        out_channels = channels
    weight = (out_channels, channels // groups, *[kernel] * rank)
    settings = {"stride": stride, "dilation": dilation, "groups": groups}
    conv = partial(getattr(F, f"conv{rank}d"), padding=kernel // 2 * dilation, **settings)

    def build() -> Workload:
        module = Op(conv, torch.randn(weight), torch.randn(out_channels))
        share_read = min(1, kernel / stride) ** (rank - 1)
        return Workload(module, [torch.randn(shape)], share_read=share_read)

    cells = shape[0] * math.prod(shape[2:]) / stride**rank
    largest = max(math.prod(shape), cells * out_channels)
    notes = "".join(f", {name} {value}" for name, value in settings.items() if value > 1)
    return Draw(
        f"{text(shape)} to {out_channels}, {text(weight[2:])}{notes}",
        build,
        within(2 * cells * math.prod(weight), FLOPS) and largest <= ELEMENTS[1],
    )


def pooling(random: Random) -> Draw:
    rank = random.choice([2, 2, 2, 2, 3])
    shape = feature_map(random, rank)
    kind = random.choice(["max", "avg"])
    kernel, stride, pad = random.choice([(2, 2, 0), (3, 2, 1), (3, 2, 0), (3, 1, 1), (5, 1, 2)])
    function = getattr(F, f"{kind}_pool{rank}d")
    pool = partial(function, kernel_size=kernel, stride=stride, padding=pad)
    attrs: dict[str, object] = {
        "kernel_shape": [kernel] * rank,
        "strides": [stride] * rank,
        "pads": [pad] * 2 * rank,
    }
    if kind == "avg":
        attrs["count_include_pad"] = 1
    node = OnnxNode("MaxPool" if kind == "max" else "AveragePool", ["x0"], attrs)
    return Draw(
        f"{kind} of {text(shape)}, {text((kernel,) * rank)}, stride {stride}, pad {pad}",
        lambda: Workload(Op(pool), [torch.randn(shape)], node),
        within(math.prod(shape), ELEMENTS) and min(shape[2:]) >= kernel,
    )


def reduction(random: Random) -> Draw:
    shape, axes = random.choice(
        [
            (feature_map(random), random.choice([(2, 3), (1,), (0, 2, 3), (2,)])),
            (sequence(random), random.choice([(2,), (1,), (0, 1), (0, 1, 2)])),
        ]
    )
    kind = random.choice(["sum", "mean", "amax", "amin"])
    return Draw(
        f"{kind.removeprefix('a')} of {text(shape)} over {','.join(map(str, axes))}",
        exported(partial(getattr(torch, kind), dim=axes, keepdim=True), shape),
        within(math.prod(shape), ELEMENTS),
    )


def broadcast(random: Random) -> Draw:
    shape = random.choice([feature_map, sequence])(random)
    left = shape if random.random() < 0.8 else (*shape[:-1], 1)
    right = tuple(random.choice([size, 1]) for size in shape)
    kind = random.choice(["add", "sub", "mul", "div", "maximum"])

    def build() -> Workload:
        # The right operand stays clear of 0, since one huge quotient would loosen the check.
        return Workload(Op(getattr(torch, kind)), [torch.randn(left), 0.5 + torch.rand(right)])

    return Draw(
        f"{kind} of {text(left)} and {text(right)}",
        build,
        within(math.prod(map(max, left, right)), ELEMENTS) and left != right,
    )


def transpose(random: Random) -> Draw:
    batch, length, _ = tokens = sequence(random)
    heads = (batch, length, random.choice([4, 8, 12, 16]), random.choice([32, 64, 80, 128]))
    n, c, h, w = feature_map(random)
    shape, order = random.choice(
        [
            ((n, c, h, w), (0, 2, 3, 1)),
            ((n, h, w, c), (0, 3, 1, 2)),
            (heads, (0, 2, 1, 3)),
            (heads, (0, 2, 3, 1)),
            (tokens, (0, 2, 1)),
            ((log_uniform(random, 100, 4096), log_uniform(random, 100, 4096)), (1, 0)),
            (feature_map(random, 3), (0, 2, 1, 3, 4)),
        ]
    )
    return Draw(
        f"{text(shape)} to {','.join(map(str, order))}",
        exported(lambda x: x.permute(order).contiguous(), shape),
        within(math.prod(shape), ELEMENTS),
    )


def product(random: Random) -> Draw:
    """A layer with constant weights, or one of attention's two products."""
    if random.random() < 0.6:
        rows = random.choice([1, log_uniform(random, 2, 64), log_uniform(random, 64, 2048)])
        x, weight = (rows, random.choice(WIDTHS)), random.choice(WIDTHS)
        size = (x[1], weight)
        # Few rows are bound by reading the weights.
        is_long = 2 * rows * math.prod(size) >= FLOPS[0] or math.prod(size) >= 2 * ELEMENTS[0]
        return Draw(
            f"{text(x)} by weights {text(size)}",
            lambda: Workload(Op(torch.matmul, torch.randn(size)), [torch.randn(x)]),
            is_long and 2 * rows * math.prod(size) <= FLOPS[1],
        )
    stack = random.choice(BATCHES) * random.choice([4, 8, 12, 16])
    length, head = log_uniform(random, 32, 512), random.choice([32, 64, 80, 128])
    inner, columns = random.choice([(head, length), (length, head)])
    left, right = (stack, length, inner), (stack, inner, columns)
    return Draw(
        f"{text(left)} by {text(right)}",
        exported(torch.matmul, left, right),
        within(2 * math.prod(left) * columns, FLOPS) and stack * length**2 <= ELEMENTS[1],
    )


KINDS = {
    "conv": (convolution, 12),
    "pool": (pooling, 8),
    "reduce": (reduction, 8),
    "broadcast": (broadcast, 7),
    "transpose": (transpose, 7),
    "product": (product, 8),
}
# What --only takes: a kind, or one shape of it.
NAMES = [*KINDS, *(f"{kind}{i + 1}" for kind, (_, count) in KINDS.items() for i in range(count))]


def select(names: list[str], seed: int) -> list[Row]:
    rows = []
    for kind, (draw, count) in KINDS.items():
        for name in (f"{kind}{i + 1}" for i in range(count)):
            if kind in names or name in names:
                random = Random(f"{name} {seed}")
                while not (drawn := draw(random)).is_in_range:
                    pass
                rows.append(Row(f"{name}: {drawn.label}", None, drawn.build, LEAST_BAR, kind))
    return rows
