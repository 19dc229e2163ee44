"""Two figures that each need a fresh server: memory over many shapes, and the first request."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import opserve

from tests.support.models import add_model, model_bytes, node
from tests.support.server import serve

from .caller import Caller, Target
from .checks import sample
from .expected import convolved, expect, small_integers

MOST_SHAPE_GROWTH = 1.1
MOST_FIRST_REQUEST = 3


def memory_over_shapes(folder: Path, mode: str, seed: int) -> tuple[float, float]:
    """The server's MiB after one Conv2D has met 1,000 sizes, and after 5,000, on ten threads."""
    random = np.random.default_rng(seed)
    sizes = [divmod(int(cell), 96) for cell in random.permutation(96 * 96)[:5000]]
    weight, image = small_integers(random, (8, 3, 3, 3)), small_integers(random, (1, 3, 96, 96))
    with (
        serve(
            "--memory-limit=1GiB", "--plan-cache=16MiB", log_file=folder / f"{mode}.log"
        ) as server,
        opserve.Client(server.grpc) as client,
        ThreadPoolExecutor(10) as pool,
    ):
        resident = client.tensor(weight)

        def conv(x: np.ndarray) -> opserve.Tensor:
            return client.ops.Conv2D(x, resident, pad_mode="same")

        run = conv if mode == "eager" else client.trace(conv, image, dynamic={"x": [2, 3]})

        def check(size: tuple[int, int]) -> None:
            x = image[..., : size[0] + 1, : size[1] + 1]
            expect(run(x), convolved(x, weight), atol=0.01)

        def memory_after(some: list[tuple[int, int]]) -> float:
            list(pool.map(check, some))
            return sample(server.pid).memory_mib

        return memory_after(sizes[:1000]), memory_after(sizes[1000:])


def first_request(folder: Path, starts: int = 5) -> tuple[float, float]:
    """Milliseconds of the first inference after ready, and the median of the next thirty.

    They are those of the middle one of several starts, by their ratio.
    """
    random = np.random.default_rng(0)
    x, weight = small_integers(random, (1, 32, 56, 56)), small_integers(random, (32, 32, 3, 3)) / 32
    names, wanted = ["x", *"abcdefg", "y"], x
    nodes = []
    for source, result in zip(names, names[1:], strict=False):
        nodes.append(node("Conv", [source, "w"], [result], pads=[1] * 4))
        wanted = convolved(wanted, weight)
    shape: list[int | str] = ["n", 32, 56, 56]
    add_model(folder, "convs", None, model_bytes(nodes, {"x": shape}, {"y": shape}, w=weight))

    def timed(caller: Caller) -> float:
        start = time.perf_counter()
        y = caller.infer("convs", x)
        milliseconds = (time.perf_counter() - start) * 1000
        expect(y, wanted, atol=1e-4 * np.abs(wanted).max())
        return milliseconds

    def one_start() -> tuple[float, float]:
        with serve("--model-repository", folder, log_file=folder / "log") as server:
            target = Target(server.grpc, server.http, folder, ("",))
            with closing(Caller(target, 0, random)) as caller:
                caller.call(caller.ops.GetServerInfo, opserve.messages.GetServerInfoRequest())
                return timed(caller), statistics.median(timed(caller) for _ in range(30))

    return sorted((one_start() for _ in range(starts)), key=lambda ms: ms[0] / ms[1])[starts // 2]
