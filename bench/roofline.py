"""A row's roofline: its multiply-adds at the peak rate, or its bytes at the rate of a copy."""

import ctypes
import mmap
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor, nn
from workloads import Workload

TRIALS = 8
FMA_REPEATS = 2_000_000  # About 5 ms.
COPIED_BYTES = 128 << 20  # At least, by a thread in a trial.
# Between source and target, so that a load and a store never look alike to the cache.
GAP_BYTES = 2048


@dataclass
class Demand:
    flops: int  # Of convolutions and products, by the direct method.
    bytes: int  # Inputs and weights read once, and the output written once.

    @staticmethod
    def of(work: Workload, output: Tensor) -> "Demand":
        from torch.nn.attention import SDPBackend, sdpa_kernel
        from torch.utils.flop_counter import FlopCounterMode

        # The counter does not see into the CPU's fused attention.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            work.module(*work.inputs)
        weights = sum(
            weight.nbytes
            for module in work.module.modules()
            if not isinstance(module, nn.Embedding)  # Hardly any of a table is read.
            for weight in module.parameters(recurse=False)
        )
        inputs = round(work.share_read * sum(x.nbytes for x in work.inputs))
        return Demand(work.flops or counter.get_total_flops(), inputs + weights + output.nbytes)


@dataclass
class Roofline:
    flops: int
    bytes: int
    peak_gflops: float
    copy_gbps: float  # Bytes read plus bytes written.
    bound: str = field(init=False)
    ms: float = field(init=False)

    def __post_init__(self) -> None:
        self.ms, self.bound = max(
            (self.flops / self.peak_gflops / 1e6, "FMA"),
            (self.bytes / self.copy_gbps / 1e6, "copy"),
        )


def least_seconds(jobs: list[Callable[[], None]]) -> float:
    """With a thread for each job, from the first one's start to the last one's end."""
    barrier = threading.Barrier(len(jobs))

    def timed(job: Callable[[], None]) -> tuple[float, float]:
        barrier.wait()
        begin = time.perf_counter()
        job()
        return begin, time.perf_counter()

    with ThreadPoolExecutor(len(jobs)) as pool:
        trials = [list(pool.map(timed, jobs)) for _ in range(TRIALS)]
    return min(max(end for _, end in spans) - min(begin for begin, _ in spans) for spans in trials)


def buffer(size: int) -> ctypes.c_char:
    """The first byte of zeroed memory of its own, in huge pages as opserve's is."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    first = ctypes.c_char.from_buffer(memory)
    ctypes.memset(ctypes.addressof(first), 0, size)  # Untouched pages would all be one page.
    return first


class Meter:
    """Measures anew for each row. The peak is the best so far, since other work only lowers it."""

    def __init__(self) -> None:
        from roofline_loops import Loops  # It needs llvmlite, which is optional.

        self._loops = Loops()
        self._peaks: dict[int, float] = {}  # By count of threads.

    def roofline(self, demand: Demand, threads: int) -> Roofline:
        peak = self._peaks[threads] = max(self._peak_gflops(threads), self._peaks.get(threads, 0))
        copy = self._copy_gbps(demand.bytes, threads)
        return Roofline(demand.flops, demand.bytes, peak, copy)

    def _peak_gflops(self, threads: int) -> float:
        buffers = [buffer(mmap.PAGESIZE) for _ in range(threads)]
        seconds = least_seconds(
            [partial(self._loops.fma, 0, ctypes.addressof(b), 0, FMA_REPEATS) for b in buffers]
        )
        return threads * FMA_REPEATS * self._loops.flops_per_repeat / seconds / 1e9

    def _copy_gbps(self, footprint: int, threads: int) -> float:
        """The fastest way to copy, when sources and targets together take `footprint` bytes."""
        size = max(1, footprint // (2 * threads * mmap.PAGESIZE)) * mmap.PAGESIZE
        repeats = max(2, COPIED_BYTES // size)
        buffers = [buffer(2 * size + GAP_BYTES) for _ in range(threads)]
        sources = [ctypes.addressof(b) for b in buffers]
        seconds = min(
            least_seconds([partial(copy, s + size + GAP_BYTES, s, size, repeats) for s in sources])
            for copy in self._loops.copies
        )
        return 2 * size * repeats * threads / seconds / 1e9
