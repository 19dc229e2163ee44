# mypy: disable-error-code="import-not-found, import-untyped"
"""A training step of ResNet-18 beside PyTorch's: forward, backward, momentum and moving statistics.

opserve runs one network of MindSpore's ops and their Vjp nodes, as a traced step is. Its weights
stay on the server, and each step's outputs are the next one's inputs.
"""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from figures import Figure
from opserve import OpserveError, Programs
from protocol import DELIVERY_RESIDENT, Message, v1
from session import Arrays, Session, connect, decoded
from timing import Contestant, Timing, library_of, race
from torch import Tensor, nn

BATCH, IMAGE, CLASSES = 8, (3, 224, 224), 1000
LEARNING_RATE, MOMENTUM = 1e-3, 0.9
CHECKED_STEPS, TOLERANCE = 3, 1e-3  # Of each loss.
BAR = 1.3

Step = Callable[[], float]  # Gives the loss before its update.


class TrainingNetwork:
    """The nodes of one step of a torchvision ResNet. An output named NAME.new replaces NAME."""

    def __init__(self, model: Any) -> None:  # noqa: ANN401  # torchvision has no types.
        self.nodes: list[dict[str, Any]] = []
        self.state = {
            name: x.numpy().copy()
            for name, x in model.state_dict().items()
            if x.is_floating_point()
        }
        self._names = {module: name for name, module in model.named_modules()}
        x = self._add("ReLU", [self._normalized("images", model.conv1, model.bn1)])
        x = self._add("MaxPool", [x], kernel_size=3, stride=2, pad_mode="same")
        for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
            y = self._add("ReLU", [self._normalized(x, block.conv1, block.bn1)])
            y = self._normalized(y, block.conv2, block.bn2)
            skip = self._normalized(x, *block.downsample) if block.downsample else x
            x = self._add("ReLU", [self._add("Add", [y, skip])])
        x = self._add("ReduceMean", [x], axis=[2, 3])
        x = self._add(
            "BiasAdd", [self._add("MatMul", [x, "fc.weight"], transpose_b=True), "fc.bias"]
        )
        self.loss = self._add("SparseSoftmaxCrossEntropyWithLogits", [x, "labels"])

        weights = [name for name, _ in model.named_parameters()]
        gradients = self._differentiate(weights)
        for name in weights:
            velocity = f"{name}.velocity"
            self.state[velocity] = np.zeros_like(self.state[name])
            inputs = [name, velocity, "learning_rate", gradients[name], "momentum"]
            self._add("ApplyMomentum", inputs, [f"{name}.new", f"{velocity}.new"])

    def message(self, batch: Arrays) -> Message:
        numbers = {"one": 1, "learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
        return v1.Network(
            inputs=[
                {"name": name, "dtype": x.dtype.name, "shape": x.shape}
                for name, x in {**batch, **self.state}.items()
            ],
            parameters=[
                {"name": name, "dtype": "float32", "data": np.float32(x).tobytes()}
                for name, x in numbers.items()
            ],
            nodes=self.nodes,
            outputs=[self.loss, *(f"{name}.new" for name in self.state)],
        )

    def _fresh(self, count: int) -> list[str]:
        return [f"node{len(self.nodes)}.{i}" for i in range(count)]

    def _add(
        self, op: str, inputs: list[str], outputs: list[str] | None = None, /, **attrs: object
    ) -> str:
        outputs = outputs or self._fresh(1)
        self.nodes.append({"op": op, "inputs": inputs, "outputs": outputs, "attrs": attrs})
        return outputs[0]

    def _normalized(self, x: str, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> str:
        window = {"stride": conv.stride[0], "pad_mode": "pad", "padding": conv.padding[0]}
        x = self._add("Conv2D", [x, f"{self._names[conv]}.weight"], **window)
        parts = ("weight", "bias", "running_mean", "running_var")
        vectors = [f"{self._names[norm]}.{part}" for part in parts]
        outputs = [*self._fresh(5), *(f"{moving}.new" for moving in vectors[2:])]
        return self._add("BatchNorm", [x, *vectors], outputs, is_training=True, epsilon=norm.eps)

    def _differentiate(self, weights: list[str]) -> dict[str, str]:
        """Adds the backward nodes, and gives the name of each value's gradient."""
        forward = list(self.nodes)
        watched = {*weights, *(node["outputs"][0] for node in forward)}
        gradients = {self.loss: "one"}
        for node in reversed(forward):
            wrt = [i for i, name in enumerate(node["inputs"]) if name in watched]
            inner = {f"op.{name}": value for name, value in node["attrs"].items()}
            inputs, parts = [*node["inputs"], gradients[node["outputs"][0]]], self._fresh(len(wrt))
            self._add("Vjp", inputs, parts, op=node["op"], wrt=wrt, **inner)
            for name, part in zip((node["inputs"][i] for i in wrt), parts, strict=True):
                is_first = name not in gradients
                gradients[name] = part if is_first else self._add("Add", [gradients[name], part])
        return gradients


def on_opserve(session: Session, network: TrainingNetwork, batch: Arrays) -> Step:
    """A step runs, reads the loss and frees the old weights."""
    network_id = session.create(network.message(batch))
    ids = {name: session.upload(x) for name, x in {**batch, **network.state}.items()}

    def step() -> float:
        inputs = [v1.Tensor(name=name, id=number) for name, number in ids.items()]
        request = {"network_id": network_id, "inputs": inputs, "delivery": DELIVERY_RESIDENT}
        loss, *state = session.call("RunNetwork", **request).outputs
        value = float(decoded(session.call("GetTensor", id=loss.id).tensor))
        session.call("DeleteTensors", ids=[loss.id, *(ids[name] for name in network.state)])
        ids.update(zip(network.state, (x.id for x in state), strict=True))
        return value

    return step


def on_torch(model: Any, images: Tensor, labels: Tensor, layout: torch.memory_format) -> Step:  # noqa: ANN401
    model = copy.deepcopy(model).to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images.contiguous(memory_format=layout)), labels)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def contestant(step: Step) -> Contestant:
    """The checked steps have warmed it up."""

    def turn(seconds: float) -> Timing:
        clock = [time.perf_counter()]
        while len(clock) == 1 or clock[-1] < clock[0] + seconds:
            step()
            clock.append(time.perf_counter())
        return Timing.of((np.diff(clock) * 1e3).tolist())

    return turn


def resnet18() -> tuple[nn.Module, Tensor, Tensor]:
    """With its pool in "same" mode, and a batch of images and their labels."""
    from torchvision.models import get_model

    torch.manual_seed(0)
    model = get_model("resnet18").train()
    model.maxpool = nn.MaxPool2d(3, stride=2, ceil_mode=True)
    return model, torch.randn(BATCH, *IMAGE), torch.randint(CLASSES, (BATCH,))


def measure(programs: Programs, threads: int, seconds: float) -> Iterator[Figure]:
    model, images, labels = resnet18()
    batch = {"images": images.numpy(), "labels": labels.int().numpy()}
    torch.set_num_threads(threads)
    with programs.serve("cpu", threads) as server, connect(server) as session:
        steps = {
            "torch": on_torch(model, images, labels, torch.contiguous_format),
            "torch/channels_last": on_torch(model, images, labels, torch.channels_last),
            "opserve": on_opserve(session, TrainingNetwork(model), batch),
        }
        losses = {name: [step() for _ in range(CHECKED_STEPS)] for name, step in steps.items()}
        for name, got in losses.items():
            if not np.allclose(got, losses["torch"], rtol=TOLERANCE, atol=0):
                raise OpserveError(f"training: {name}'s losses are {got}, not {losses['torch']}")
        timings = race({name: contestant(step) for name, step in steps.items()}, seconds, threads)
    ours = timings["opserve"].min_ms
    peer = min(timing.min_ms for name, timing in timings.items() if library_of(name) == "torch")
    name = f"ResNet-18, batch of {BATCH}: ms for a training step"
    yield Figure(name, threads, ours, peer, peer / ours, at_least=BAR)
