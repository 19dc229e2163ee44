"""What a network costs a fresh server: memory and time to load, to compile and to run new sizes."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import hub
import new_sizes
import numpy as np
import torch
from figures import Figure
from files import write_onnx, write_workload
from measure import tolerance
from models import IMAGE, resnet
from opserve import OpserveError, Programs
from protocol import DELIVERY_DISCARD, Message, v1
from session import Session, connect

MIB = 1 << 20
NEW_SHAPES = [
    (2, 3, 224, 224),
    (1, 3, 192, 192),
    (1, 3, 256, 256),
    (1, 3, 160, 224),
    (1, 3, 96, 96),
]
NODE_COUNTS = (1_000, 10_000)
STAGE_COUNTS = (100, 1_000)
LINEAR_BAR = 15  # For ten times the nodes or stages, with room for noise.


def elapsed_ms(work: Callable[[], object]) -> float:
    begin = time.perf_counter()
    work()
    return (time.perf_counter() - begin) * 1e3


def compile_ms(session: Session, network_id: int, shape: tuple[int, ...]) -> float:
    """What the first run on a shape takes beyond the second, so that lazy work counts too."""
    x = {"name": "x0", "dtype": "float32", "shape": shape, "init": {"kind": "one"}}
    request = {"network_id": network_id, "inputs": [x], "delivery": DELIVERY_DISCARD}
    first, second = (elapsed_ms(partial(session.call, "RunNetwork", **request)) for _ in range(2))
    return first - second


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
    with programs.serve("cpu", threads) as server, connect(server) as session:
        network_id = session.load_onnx(model)
        compile_ms(session, network_id, (1, *IMAGE))
        ms = median(compile_ms(session, network_id, shape) for shape in NEW_SHAPES)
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
    with programs.serve("cpu", threads) as server, connect(server) as session:
        compile_ms(session, session.create(residual_network(5)), (8, 16))  # Pays what is paid once.
        before, begin = server.peak_bytes(), time.perf_counter()
        network_id = session.create(network)
        create_ms = (time.perf_counter() - begin) * 1e3
        ms = create_ms + compile_ms(session, network_id, (8, 16))
        return ms, (server.peak_bytes() - before) / MIB


def growth(
    things: str,
    counts: tuple[int, int],
    units: tuple[str, str],
    cost: Callable[[int], tuple[float, float]],
    threads: int,
) -> Iterator[Figure]:
    """How two costs grow from the first count to the second. The least of three tries counts."""
    few, many = (map(min, zip(*(cost(n) for _ in range(3)), strict=True)) for n in counts)
    for unit, small, large in zip(units, few, many, strict=True):
        yield Figure(f"{counts[0]:,} {things}: {unit}", threads, small)
        name = f"{counts[1]:,} {things}: {unit}, and over {counts[0]:,}"
        yield Figure(name, threads, large, ratio=large / small, at_most=LINEAR_BAR)


def nonzero_chain(stage_count: int) -> Message:
    """No size is known until the NonZero before it has run. k nonzero inputs give 1, 2, ..., k."""
    nodes: list[object] = []
    for i in range(stage_count):
        nodes += [
            {"op": "onnx.NonZero", "inputs": [f"x{i}"], "outputs": [f"where{i}"]},
            {"op": "onnx.Squeeze", "inputs": [f"where{i}", "axes"], "outputs": [f"flat{i}"]},
            {"op": "Add", "inputs": [f"flat{i}", "one"], "outputs": [f"x{i + 1}"]},
        ]
    parameters = [
        {"name": name, "dtype": "int64", "shape": [1], "init": {"kind": kind}}
        for name, kind in (("axes", "zero"), ("one", "one"))
    ]
    x = {"name": "x0", "dtype": "int64", "shape": [16]}
    return v1.Network(inputs=[x], parameters=parameters, nodes=nodes, outputs=[f"x{stage_count}"])


def chain_cost(programs: Programs, threads: int, stage_count: int) -> tuple[float, float]:
    """Milliseconds to create and run it, and to run it again."""
    x = np.arange(16) % 3

    def run(network_id: int) -> None:
        got, want = session.run(network_id, {"x0": x}), np.arange(np.count_nonzero(x)) + 1
        if not np.array_equal(got, want):
            raise OpserveError(f"a chain of NonZero gave {got}, not {want}")

    network = nonzero_chain(stage_count)
    with programs.serve("cpu", threads) as server, connect(server) as session:
        run(session.create(nonzero_chain(2)))  # Pays what is paid once.
        begin = time.perf_counter()
        network_id = session.create(network)
        run(network_id)
        return (time.perf_counter() - begin) * 1e3, elapsed_ms(partial(run, network_id))


def resnet50(programs: Programs, threads: int) -> Iterator[Figure]:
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
        yield new_shape(programs, threads, model)


def measure(programs: Programs, threads: int, parts: list[str], cache: Path) -> Iterator[Figure]:
    if "resnet" in parts:
        yield from resnet50(programs, threads)
    if "nodes" in parts:
        cost = partial(graph_cost, programs, threads)
        yield from growth("nodes", NODE_COUNTS, ("ms to compile", "MiB"), cost, threads)
    if "stages" in parts:
        cost = partial(chain_cost, programs, threads)
        units = ("ms to a first result", "ms to run again")
        yield from growth("stages", STAGE_COUNTS, units, cost, threads)
    if "lengths" in parts:
        for lengths in new_sizes.LENGTHS:
            yield from new_sizes.new_lengths(programs, threads, hub.minilm(), lengths)
    if "decoding" in parts:
        yield from new_sizes.decoding(programs, threads, hub.smollm2(cache))
