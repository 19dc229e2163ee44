"""Training runs that MindSpore itself can make too: `ms` is either package.

`python training.py > training.json`, in the environment of conformance/mindspore.yml, records its
results.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np

STEPS = 20


def lenet(ms: Any) -> Any:
    nn = ms.nn
    return nn.SequentialCell(
        *(nn.Conv2d(1, 6, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)),
        *(nn.Conv2d(6, 16, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten()),
        *(nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU(), nn.Dense(84, 10)),
    )


def resnet(ms: Any) -> Any:
    nn = ms.nn

    def conv_norm(inputs: int, outputs: int, size: int, stride: int) -> Any:
        return nn.SequentialCell(nn.Conv2d(inputs, outputs, size, stride), nn.BatchNorm2d(outputs))

    class Block(nn.Cell):  # type: ignore[misc, name-defined]
        def __init__(self, inputs: int, outputs: int, stride: int) -> None:
            super().__init__()
            self.first = conv_norm(inputs, outputs, 3, stride)
            self.second = conv_norm(outputs, outputs, 3, 1)
            self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else None
            self.relu = nn.ReLU()

        def construct(self, x: Any) -> Any:
            kept = x if self.shortcut is None else self.shortcut(x)
            return self.relu(self.second(self.relu(self.first(x))) + kept)

    return nn.SequentialCell(
        *(conv_norm(1, 8, 3, 1), nn.ReLU(), nn.MaxPool2d(3, 2, "same")),
        *(Block(8, 8, 1), Block(8, 16, 2), nn.AvgPool2d(8, 8), nn.Flatten(), nn.Dense(16, 10)),
    )


NETWORKS = {"lenet": lenet, "resnet": resnet}


def _initialise(ms: Any, network: Any) -> None:
    for parameter in network.trainable_params():
        # By name, so the names must be MindSpore's too. 2.2 renamed a transformer's layers.
        name = parameter.name.replace("linear", "dense")
        random = np.random.RandomState(zlib.crc32(name.encode()))
        scale = np.sqrt(1 / np.prod(parameter.shape[1:])) if parameter.ndim > 1 else 0.1
        values = random.normal(float("gamma" in name), scale, parameter.shape)
        parameter.set_data(ms.Tensor(values, ms.float32))


def train(ms: Any, name: str) -> list[float]:
    """The loss of each step, and then that of inference, which needs the moving statistics."""
    network = NETWORKS[name](ms)
    _initialise(ms, network)
    loss = ms.nn.WithLossCell(network, ms.nn.SoftmaxCrossEntropyWithLogits(True, "mean"))
    step = ms.nn.TrainOneStepCell(loss, ms.nn.Momentum(network.trainable_params(), 0.01, 0.9, 1e-4))

    random = np.random.RandomState(0)
    patterns = random.normal(size=(10, 1, 32, 32))

    def batch() -> tuple[Any, Any]:
        labels = random.randint(4, size=8)
        images = patterns[labels] + random.normal(0, 0.3, (8, 1, 32, 32))
        return ms.Tensor(images, ms.float32), ms.Tensor(labels, ms.int32)

    step.set_train()
    losses = [float(step(*batch()).asnumpy()) for _ in range(STEPS)]
    return [*losses, float(loss.set_train(False)(*batch()).asnumpy())]


def attend(ms: Any) -> list[float]:
    """What attention and a transformer's layers give, with masks of each kind."""
    nn, random = ms.nn, np.random.RandomState(0)
    x, memory, narrow, bias = (
        ms.Tensor(random.normal(size=shape), ms.float32)
        for shape in ((2, 2, 4), (3, 2, 4), (3, 2, 3), (4, 2, 3))
    )
    later = ms.Tensor(np.triu(np.ones((2, 2), bool), 1))
    padding = ms.Tensor([[False, False, True], [False, False, False]])
    calls = [
        (nn.MultiheadAttention(4, 2), (x, memory, memory, padding)),
        (nn.MultiheadAttention(4, 2, kdim=3), (x, narrow, memory, None, True, bias, False)),
        (nn.TransformerEncoderLayer(4, 2, 5, 0.0, batch_first=True), (x, later)),
        (nn.TransformerDecoderLayer(4, 2, 5, 0.0, norm_first=True), (x, memory, later)),
    ]
    values = []
    for layer, inputs in calls:
        _initialise(ms, layer)
        results = layer(*inputs)
        for result in results if isinstance(results, tuple) else [results]:
            values += result.asnumpy().astype(float).round(6).ravel().tolist()
    return values


def _groups(p: Any) -> Any:
    return [{"params": p[:1], "lr": 0.3}, {"params": p[1:], "weight_decay": 0.2}]


OPTIMISERS: dict[str, Any] = {
    "momentum": lambda nn, p: nn.Momentum(p, 0.1, 0.9, 0.1, 2.0),
    "groups": lambda nn, p: nn.Momentum(_groups(p), 0.1, 0.5),
    "rate_list": lambda nn, p: nn.Momentum(p, [0.3, 0.2, 0.1, 0.05], 0.5),
    "exponential": lambda nn, p: nn.Momentum(p, nn.ExponentialDecayLR(0.2, 0.5, 2, True), 0.5),
    "cosine": lambda nn, p: nn.Momentum(p, nn.CosineDecayLR(0.01, 0.2, 2), 0.5),
    "sgd": lambda nn, p: nn.SGD(p, 0.1, 0.8, 0.3),
    "adam": lambda nn, p: nn.Adam(p, 0.1, weight_decay=0.1),
    "amsgrad": lambda nn, p: nn.Adam(p, 0.1, use_amsgrad=True),
    "adam_weight_decay": lambda nn, p: nn.AdamWeightDecay(p, 0.1, weight_decay=0.1),
    "adamax": lambda nn, p: nn.AdaMax(p, 0.1),
    "rmsprop": lambda nn, p: nn.RMSProp(p, 0.1, momentum=0.5),
    "centered_rmsprop": lambda nn, p: nn.RMSProp(p, 0.1, centered=True),
    "adagrad": lambda nn, p: nn.Adagrad(p, 0.2, 0.1),
    "adadelta": lambda nn, p: nn.Adadelta(p, 0.5, epsilon=1e-2),
    "ftrl": lambda nn, p: nn.FTRL(p, 0.2, 0.1, l2=0.02),
}


def optimise(ms: Any, name: str) -> list[float]:
    """The Parameters after four steps on a sum of cubes."""
    weight = ms.Parameter(ms.Tensor([0.5, -1.0, 0.25]), name="weight")
    gamma = ms.Parameter(ms.Tensor([0.75, -0.5]), name="gamma")
    optimiser = OPTIMISERS[name](ms.nn, [weight, gamma])
    for _ in range(4):
        optimiser((weight * weight, gamma * gamma))
    return [*weight.asnumpy().tolist(), *gamma.asnumpy().tolist()]


if __name__ == "__main__":
    import mindspore

    mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target="CPU")
    recorded = {
        "source": f"MindSpore {mindspore.__version__} on the CPU",
        **{name: train(mindspore, name) for name in NETWORKS},
        **{name: optimise(mindspore, name) for name in OPTIMISERS},
    }
    mindspore.set_context(mode=mindspore.PYNATIVE_MODE)
    recorded["attention"] = attend(mindspore)
    lines = (f'  "{name}": {json.dumps(values)}' for name, values in recorded.items())
    print("{\n" + ",\n".join(lines) + "\n}")
