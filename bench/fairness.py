# mypy: disable-error-code="import-not-found, import-untyped"
"""What one client sees beside greedy ones, and how much memory the server takes at its worst."""

import itertools
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import grpc
import numpy as np
import onnx
import torch
from fairness_callers import (
    CONTAINER_LIMITS,
    MIB,
    MODELS,
    Caller,
    Load,
    Setup,
    inference,
    run_together,
)
from files import write_onnx
from measure import Disagreement, tolerance
from models import IMAGE, distilgpt2, resnet
from opserve import OpserveError
from protocol import DELIVERY_DISCARD, Message
from table import Table, format_number
from workloads import Workload

from tests.support.models import add_model, maximum, model_bytes, node

# A name, the runs at once, the products in each, and the side of the matrices.
LONG_RUNS = [
    ("4 runs of 100 products of 1,500²", 4, 100, 1500),
    ("a product of 7,000²", 1, 1, 7000),
]
TINY_OP_INTERVAL = 0.02
UPLOAD_SECONDS, CONTAINER_SECONDS, ALONE_SECONDS = 20, 40, 10
ROW_LENGTH = 4096  # Of the weights that are only there to be large.

Value = tuple[str, float]


class Reading(NamedTuple):
    name: str
    threads: int
    value: float


def zeros(name: str, *shape: int) -> Message:
    return {"name": name, "dtype": "float32", "shape": shape, "init": {"kind": "zero"}}


def products(caller: Caller, count: int, size: int) -> Message:
    """The request that runs a chain of matrix products."""
    nodes = [
        {"op": "MatMul", "inputs": [f"v{i}", "v0"], "outputs": [f"v{i + 1}"]} for i in range(count)
    ]
    x = {"name": "v0", "dtype": "float32", "shape": [size, size]}
    session = caller.native("CreateSession").session_id
    network = {"inputs": [x], "nodes": nodes, "outputs": [f"v{count}"]}
    created = caller.native("CreateNetwork", session_id=session, network=network).network
    inputs = [zeros("v0", size, size)]
    return {"session_id": session, "network_id": created.id, "inputs": inputs}


def beside_runs(
    setup: Setup, runs: int, count: int, size: int, seconds: float | None
) -> list[float]:
    """Milliseconds of each tiny op, until the runs end or are cut off after `seconds`.

    An op's time starts when it was due, so a wait also counts against those that it held back.
    """
    tiny: Message = {"op": "Neg", "inputs": [{"dtype": "float32", "shape": [4], "data": bytes(16)}]}
    with (
        setup.serve() as server,
        ThreadPoolExecutor(runs) as pool,
        closing(Caller(server, 0)) as greedy,
        closing(Caller(server, 1)) as other,
    ):
        request = products(greedy, count, size) | {"delivery": DELIVERY_DISCARD}
        other.native("RunOp", **tiny)

        def run() -> float:
            try:
                greedy.native("RunNetwork", timeout=seconds, **request)
            except grpc.RpcError as error:
                if seconds is None or error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise
            return time.perf_counter()

        due, times = time.perf_counter(), []
        ends = [pool.submit(run) for _ in range(runs)]
        while not all(end.done() and end.result() < due for end in ends):
            time.sleep(max(due - time.perf_counter(), 0))
            other.native("RunOp", **tiny)
            times.append((time.perf_counter() - due) * 1e3)
            due += TINY_OP_INTERVAL
        return times


def runs(setup: Setup, seconds: float | None) -> Iterator[Value]:
    for name, run_count, count, size in LONG_RUNS:
        times = beside_runs(setup, run_count, count, size, seconds)
        for percent in (50, 99):
            yield f"Beside {name}: a tiny op's p{percent}, ms", np.percentile(times, percent)
        yield f"Beside {name}: seconds until the end", len(times) * TINY_OP_INTERVAL


def uploading(name: str, callers: int, mib: int, streams: bool = False, **link: float) -> Load:
    request = inference("maximum", np.zeros(mib * MIB // 4, np.float32))
    send = Caller.stream if streams else Caller.infer
    return Load(name, lambda caller: send(caller, request), callers, 0.5, link)


def bystanders() -> list[Load]:
    small, large = (inference("maximum", np.zeros(n, np.float32)) for n in (4, MIB // 4))
    return [
        Load("tiny inferences", lambda caller: caller.infer(small)),
        Load("inferences of 1 MiB", lambda caller: caller.infer(large), pause_seconds=0.1),
        Load("probes", Caller.probe),
    ]


def mix(
    setup: Setup, title: str, loads: Sequence[Load], seconds: float, *flags: str
) -> Iterator[Value]:
    """Runs the loads under the limits of a 2 GiB container, each with a token of its own."""
    add_model(setup.repository, "maximum", None, maximum())
    with setup.serve(*CONTAINER_LIMITS, "--load-model=maximum", *flags) as server:
        for name, outcomes in run_together(server, loads, seconds).items():
            total = outcomes.answered + outcomes.failed
            yield f"{title}: failed, of {total} {name}", outcomes.failed
        yield f"{title}: peak MiB", server.peak_mib()


def uploads(setup: Setup, seconds: float | None) -> Iterator[Value]:
    slow = uploading("uploads of 32 MiB", 40, 32, bytes_per_second=4 * MIB)
    yield from mix(setup, "40 slow uploads", [*bystanders(), slow], seconds or UPLOAD_SECONDS)


def add_heavy_model(repository: Path, name: str, mib: int) -> None:
    """One product with zeros. They end the file as a hole, which takes no time to write."""

    def field_head(number: int, size: int) -> bytes:
        digits = [size >> shift & 127 for shift in range(0, size.bit_length(), 7)]
        return bytes([number << 3 | 2, *(digit | 128 for digit in digits[:-1]), digits[-1]])

    shape = [ROW_LENGTH, mib * MIB // 4 // ROW_LENGTH]
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    model = onnx.load_from_string(model_bytes(nodes, {"x": [1, shape[0]]}, {"y": [1, shape[1]]}))
    graph = onnx.GraphProto.FromString(model.graph.SerializeToString())
    model.ClearField("graph")
    weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=shape)
    head = b""
    for message, last_field in [(weight, "raw_data"), (graph, "initializer"), (model, "graph")]:
        number = message.DESCRIPTOR.fields_by_name[last_field].number
        head = message.SerializeToString() + field_head(number, len(head) + mib * MIB) + head
    add_model(repository, name, None, head)
    with (repository / name / "1" / "model.onnx").open("r+b") as file:
        file.truncate(len(head) + mib * MIB)


def add_spreading_model(repository: Path, name: str, mib: int) -> None:
    """Its reply is that large."""
    count = mib * MIB // 4
    expand = [node("Expand", ["x", "shape"], ["y"])]
    spread = model_bytes(expand, {"x": [1]}, {"y": [count]}, shape=np.array([count]))
    add_model(repository, name, None, spread)


def container(setup: Setup, seconds: float | None) -> Iterator[Value]:
    """First all at once, when the largest cannot fit. Then some of those alone, when they can."""
    for name, mib in [("light", 16), ("heavy", 256), ("large", 640), ("huge", 1280)]:
        add_heavy_model(setup.repository, name, mib)
    for name, mib in [("spread", 1000), ("narrow", 16)]:
        add_spreading_model(setup.repository, name, mib)

    tensor = {"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}
    binary_reply = {"inputs": [tensor], "parameters": {"binary_data_output": True}}
    many = tensor | {"shape": [21 * MIB // 2], "data": [0] * (21 * MIB // 2)}
    body = json.dumps({"inputs": [many]}, separators=(",", ":")).encode()
    one, row = np.zeros(1, np.float32), np.zeros((1, ROW_LENGTH), np.float32)
    lengths = itertools.cycle(range(MIB, 16 * MIB, MIB // 8))
    sessions: list[str] = []

    def loading(title: str, name: str, *methods: str) -> Load:
        return Load(title, lambda c: [c.native(each, MODELS, name=name) for each in methods], 1, 1)

    def replies(name: str, size: str) -> list[Load]:
        path = f"/v2/models/{name}/infer"
        return [
            Load(f"gRPC replies of {size}", lambda c: c.infer(inference(name, one)), 1, 1),
            Load(f"REST replies of {size}", lambda c: c.rest(path, binary_reply), 1, 1),
        ]

    def reload_and_open(caller: Caller) -> None:
        """It keeps the handles."""
        if not sessions:
            sessions.append(caller.native("CreateSession").session_id)
        caller.native("LoadModel", MODELS, name="heavy")
        caller.native("OpenModel", MODELS, session_id=sessions[0], name="heavy")

    def new_length(caller: Caller) -> None:
        caller.native(
            "RunOp", op="Neg", inputs=[zeros("", next(lengths))], delivery=DELIVERY_DISCARD
        )

    live = Load(
        "inferences of the reloaded model", lambda c: c.infer(inference("heavy", row)), 1, 0.2
    )
    loads = [
        *bystanders(),
        live,
        uploading("slow uploads of 200 MiB", 5, 200, bytes_per_second=12 * MIB),
        uploading("stalled streams", 2, 64, streams=True, stall_after=60 * MIB),
        Load("JSON bodies of 21 MiB", lambda c: c.rest("/v2/models/maximum/infer", body), 12, 2),
        *replies("spread", "1,000 MiB"),
        *replies("narrow", "16 MiB"),
        loading("loads of 1.25 GiB", "huge", "LoadModel", "UnloadModel"),
        loading("reloads of 16 MiB", "light", "LoadModel"),
        Load("reloads of 256 MiB, each with a handle", reload_and_open, 1, 1),
        Load("ops on new lengths", new_length, 1, 0.1),
    ]
    flags = [f"--load-model={name}" for name in ("spread", "narrow", "heavy")]
    yield from mix(setup, "A 2 GiB container", loads, seconds or CONTAINER_SECONDS, *flags)

    _, rest_replies = replies("spread", "1,000 MiB")
    for model, fitting in [
        ("heavy", [loading("reloads of 256 MiB", "heavy", "LoadModel"), live]),
        ("narrow", [loading("loads of 640 MiB", "large", "LoadModel", "UnloadModel")]),
        ("spread", [rest_replies]),
    ]:
        title, alone = f"Only {fitting[0].name}", [*bystanders(), *fitting]
        yield from mix(setup, title, alone, seconds or ALONE_SECONDS, f"--load-model={model}")


def served_peak(
    setup: Setup, name: str, work: Workload, axes: tuple[int, ...], inputs: Sequence[torch.Tensor]
) -> Iterator[Value]:
    add_model(setup.repository, name, "max_batch_size: 8", b"")
    file = write_onnx(work, setup.repository / name / "1" / "model.onnx", axes)
    with setup.serve(f"--load-model={name}") as server, closing(Caller(server, 0)) as caller:
        loaded = server.peak_mib()
        for x in inputs:
            want = work.module.requires_grad_(False)(x)
            got = caller.infer(inference(name, x.numpy(), "x0"))
            if not np.allclose(got, want.numpy(), rtol=0, atol=tolerance(want)):
                raise Disagreement(f"{name} differs from PyTorch on the shape {list(x.shape)}")
        peak, size = server.peak_mib(), file.stat().st_size / MIB
    yield f"{name}: its file, MiB", size
    yield f"{name}: peak MiB once loaded", loaded
    yield f"{name}: peak MiB after {len(inputs)} shapes", peak
    yield f"{name}: that peak over the file", peak / size


def models(setup: Setup, _seconds: float | None) -> Iterator[Value]:
    torch.manual_seed(0)
    pictures = [torch.randn(batch, *IMAGE) for batch in (1, 2, 4, 8)]
    yield from served_peak(setup, "ResNet-50", resnet("resnet50", 1), (0,), pictures)
    texts = [
        torch.randint(50_000, shape) for shape in [(1, 1), (1, 16), (1, 128), (2, 40), (8, 16)]
    ]
    yield from served_peak(setup, "distilgpt2", distilgpt2(), (0, 1), texts)


def measure(
    opserved: Path, parts: Sequence[str], thread_counts: Sequence[int], seconds: float | None
) -> Iterator[Reading]:
    by_name = {part.__name__: part for part in (runs, uploads, container, models)}
    for threads, part in itertools.product(thread_counts, parts):
        with TemporaryDirectory(prefix="opserve-bench-") as folder:
            try:
                for name, value in by_name[part](Setup(opserved, threads, Path(folder)), seconds):
                    yield Reading(name, threads, value)
            except grpc.RpcError as error:
                raise OpserveError(f"a call to opserved failed: {error.details()}") from error


def print_readings(readings: Iterable[Reading]) -> None:
    table = Table(dict.fromkeys(["figure", "threads", "value"], 0), markdown=True)
    print(table.header())
    for name, threads, value in readings:
        text = str(value) if isinstance(value, int) else format_number(value)
        print(table.line([name, str(threads), text]), flush=True)
