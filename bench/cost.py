# mypy: disable-error-code="import-not-found, import-untyped"
"""What a network costs a fresh server: memory, and time to load and to compile."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import grpc
import torch
from figures import Figure
from files import write_onnx, write_workload
from measure import tolerance
from models import IMAGE, resnet
from opserve import OpserveError, Programs, Server
from protocol import CHANNEL_OPTIONS, DELIVERY_DISCARD, Message, call, v1

MIB = 1 << 20
NEW_SHAPES = [
    (2, 3, 224, 224),
    (1, 3, 192, 192),
    (1, 3, 256, 256),
    (1, 3, 160, 224),
    (1, 3, 96, 96),
]
NODE_COUNTS = (1_000, 10_000)
LINEAR_BAR = 15  # For ten times the nodes, with room for noise.


def elapsed_ms(work: Callable[[], object]) -> float:
    begin = time.perf_counter()
    work()
    return (time.perf_counter() - begin) * 1e3


class Session:
    """Keeps a network loaded between runs, which the command line cannot."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.call = partial(call, channel, session_id=call(channel, "CreateSession").session_id)

    def create(self, network: Message) -> int:
        return int(self.call("CreateNetwork", network=network).network.id)

    def compile_ms(self, network_id: int, shape: tuple[int, ...]) -> float:
        """What the first run on a shape takes beyond the second, so that lazy work counts too."""
        x = {"name": "x0", "dtype": "float32", "shape": shape, "init": {"kind": "one"}}
        request = {"network_id": network_id, "inputs": [x], "delivery": DELIVERY_DISCARD}
        first, second = (elapsed_ms(partial(self.call, "RunNetwork", **request)) for _ in range(2))
        return first - second


def connect(server: Server) -> grpc.Channel:
    return grpc.insecure_channel(server.address, CHANNEL_OPTIONS)


def serving(programs: Programs, threads: int, file: Path, weight_bytes: int) -> Iterator[Figure]:
    for flags, bar in (([], 4), (["--exact"], 2.5)):
        label = " ".join(["ResNet-50", *flags]) + ": peak MiB, and over its weights"
        with programs.serve("cpu", threads) as server:
            server.call("bench", file, *flags, "--seconds", "1")
            peak = server.peak_bytes()
        yield Figure(label, threads, peak / MIB, ratio=peak / weight_bytes, at_most=bar)


def readiness(programs: Programs, threads: int, file: Path) -> Figure:
    with programs.serve("cpu", threads) as server:
        ms = elapsed_ms(partial(server.check, file))
    return Figure(
        "ResNet-50: seconds from the file to a first result", threads, ms / 1e3, at_most=2
    )


def new_shape(programs: Programs, threads: int, model: Path) -> Figure:
    data = model.read_bytes()
    with programs.serve("cpu", threads) as server, connect(server) as channel:
        session = Session(channel)
        file = {"dtype": "uint8", "shape": [len(data)], "data": data}
        network_id = session.create(session.call("ImportOnnx", model=file).network)
        session.compile_ms(network_id, (1, *IMAGE))
        ms = median(session.compile_ms(network_id, shape) for shape in NEW_SHAPES)
    return Figure("ResNet-50: ms to compile a new shape", threads, ms, at_most=100)


def residual_network(node_count: int) -> Message:
    """Blocks of five nodes, each with weights of its own: some fuse, and some do not."""
    nodes: list[object] = []
    parameters = []
    for i in range(node_count // 5):
        init = {"kind": "normal", "seed": i}
        parameters.append({"name": f"w{i}", "dtype": "float32", "shape": [16, 16], "init": init})
        nodes += [
            {"op": "MatMul", "inputs": [f"x{i}", f"w{i}"], "outputs": [f"product{i}"]},
            {"op": "ReLU", "inputs": [f"product{i}"], "outputs": [f"relu{i}"]},
            {"op": "Add", "inputs": [f"relu{i}", f"x{i}"], "outputs": [f"sum{i}"]},
            {"op": "Tanh", "inputs": [f"sum{i}"], "outputs": [f"tanh{i}"]},
            {"op": "Softmax", "inputs": [f"tanh{i}"], "outputs": [f"x{i + 1}"]},
        ]
    x = {"name": "x0", "dtype": "float32", "shape": [8, 16]}
    last = f"x{len(parameters)}"
    return {"inputs": [x], "parameters": parameters, "nodes": nodes, "outputs": [last]}


def graph_cost(programs: Programs, threads: int, node_count: int) -> tuple[float, float]:
    """Milliseconds to create and compile it, and the MiB that this adds to the peak."""
    network = v1.Network(**residual_network(node_count))
    with programs.serve("cpu", threads) as server, connect(server) as channel:
        session = Session(channel)
        session.compile_ms(session.create(residual_network(5)), (8, 16))  # Pays what is paid once.
        before, begin = server.peak_bytes(), time.perf_counter()
        network_id = session.create(network)
        create_ms = (time.perf_counter() - begin) * 1e3
        ms = create_ms + session.compile_ms(network_id, (8, 16))
        return ms, (server.peak_bytes() - before) / MIB


def growth(programs: Programs, threads: int) -> Iterator[Figure]:
    few, many = (min(graph_cost(programs, threads, n) for _ in range(3)) for n in NODE_COUNTS)
    for unit, small, large in zip(("ms to compile", "MiB"), few, many, strict=True):
        yield Figure(f"{NODE_COUNTS[0]:,} nodes: {unit}", threads, small)
        name = f"{NODE_COUNTS[1]:,} nodes: {unit}, and over {NODE_COUNTS[0]:,}"
        yield Figure(name, threads, large, ratio=large / small, at_most=LINEAR_BAR)


def measure(programs: Programs, threads: int) -> Iterator[Figure]:
    torch.manual_seed(0)
    work = resnet("resnet50", 1)
    work.module.requires_grad_(False)
    want = work.module(*work.inputs)
    weight_bytes = sum(weight.nbytes for weight in work.module.parameters())
    with TemporaryDirectory(prefix="opserve-bench-") as folder:
        model = write_onnx(work, Path(folder, "model.onnx"), dynamic_axes=(0, 2, 3))
        file = write_workload(model, work, want, tolerance(want), Path(folder))
        yield readiness(programs, threads, file)
        yield from serving(programs, threads, file, weight_bytes)
        try:
            yield new_shape(programs, threads, model)
            yield from growth(programs, threads)
        except grpc.RpcError as error:
            raise OpserveError(f"a call to opserved failed: {error.details()}") from error
