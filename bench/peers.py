"""PyTorch, ONNX Runtime and OpenVINO as contestants, each at its best.

A peer starts from row-major inputs on the device and ends with a row-major output there, so
changes of layout are timed and transfers are not.
"""

import copy
import ctypes
import importlib
import importlib.util
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timing import Contestant, Timing
from torch import Tensor
from workloads import Workload

PACKAGES = ["torch", "torchvision", "onnxruntime", "openvino"]

Run = Callable[[], Tensor]
Model = Callable[[], Path]  # Gives the ONNX file.


class Unavailable(Exception):
    """This machine's build of a peer cannot do the work."""


def allow_tf32(is_allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = is_allowed


def configure() -> None:
    warnings.filterwarnings("ignore", ".*(padding='same'|TorchScript|removed|Constant fold)")
    # Importing OpenVINO reports its use over the network, unless that package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    torch.backends.cudnn.benchmark = True
    allow_tf32(False)
    # Keep freed memory, or PyTorch pays for page faults in every call.
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, 2**31 - 1)


def versions(packages: list[str]) -> dict[str, str]:
    names = filter(importlib.util.find_spec, packages)
    # OpenVINO's version goes on with a build number and a commit.
    return {name: str(importlib.import_module(name).__version__).split("-")[0] for name in names}


def torch_runs(work: Workload, device: str) -> dict[str, Run]:
    """The module as it is written, and the variants that may be faster."""
    first, *rest = (x.to(device) for x in work.inputs)

    def variant(layout: torch.memory_format, dtype: torch.dtype) -> Run:
        module: Any = copy.deepcopy(work.module)
        module.to(device, dtype, memory_format=layout)

        def run() -> Tensor:
            y: Tensor = module(first.to(dtype).contiguous(memory_format=layout), *rest)
            return y.to(first.dtype).contiguous()

        return run

    # Most CPUs have no float16 arithmetic, and PyTorch's emulation is a hundred times slower.
    dtype = torch.float32 if (device, first.dtype) == ("cpu", torch.float16) else first.dtype
    plain = copy.deepcopy(work.module).to(device)
    runs: dict[str, Run] = {"torch": lambda: plain(first, *rest)}
    if dtype != first.dtype:
        runs["torch/float32"] = variant(torch.contiguous_format, dtype)
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(first.dim()):
        runs["torch/channels_last"] = variant(layout, dtype)
    return runs


def onnxruntime_run(work: Workload, model: Model, like: Tensor, device: str, threads: int) -> Run:
    """Its output is allocated beforehand, as `like` is."""
    import onnxruntime as ort

    provider = f"{device.upper()}ExecutionProvider"
    if provider not in ort.get_available_providers():
        raise Unavailable(f"this build has no {provider}")
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    settings = {"use_tf32": 0} if device == "cuda" else {}
    try:
        session = ort.InferenceSession(model(), options, [(provider, settings)])
    except ort.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise Unavailable(str(error)) from error
    if provider not in session.get_providers():
        raise Unavailable(f"{provider} did not start")

    tensors = {f"x{i}": x.to(device) for i, x in enumerate(work.inputs)}
    tensors["y"] = torch.empty_like(like)
    binding = session.io_binding()
    for name, x in tensors.items():
        bind = binding.bind_output if name == "y" else binding.bind_input
        bind(
            name,
            device,
            0,
            torch.empty(0, dtype=x.dtype).numpy().dtype,
            list(x.shape),
            x.data_ptr(),
        )

    def run() -> Tensor:
        session.run_with_iobinding(binding)
        return tensors["y"]

    return run


def openvino_request(file: Path, threads: int, *, in_float32: bool) -> Any:  # noqa: ANN401
    """Left alone, it takes bfloat16 on a processor that has it."""
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than it is given.
        "ENABLE_CPU_PINNING": False,  # As for the others.
    } | ({"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {})
    try:
        core = importlib.import_module("openvino").Core()
        return core.compile_model(file, "CPU", settings).create_infer_request()
    except RuntimeError as error:
        raise Unavailable(" ".join(str(error).split())) from error


def openvino_run(work: Workload, model: Model, like: Tensor, device: str, threads: int) -> Run:
    """It reads the inputs in place, and its output is allocated beforehand."""
    if device != "cpu":
        raise Unavailable(f"it does not run on {device}")
    ov = importlib.import_module("openvino")
    request = openvino_request(model(), threads, in_float32=True)
    y = torch.empty_like(like)
    for i, x in enumerate(work.inputs):
        request.set_tensor(f"x{i}", ov.Tensor(x.numpy(), shared_memory=True))
    request.set_output_tensor(ov.Tensor(y.numpy(), shared_memory=True))
    # The C++ method, without the Python wrapper's sorting of inputs.
    infer = partial(ov._pyopenvino.InferRequest.infer, request, {}, True, False)

    def run() -> Tensor:
        infer()
        return y

    return run


def contestant(run: Callable[[], object], device: str) -> Contestant:
    """The clock stops when the device has finished, as opserve's does."""

    def time_ms() -> float:
        begin = time.perf_counter()
        run()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - begin) * 1e3

    def turn(seconds: float) -> Timing:
        deadline = time.perf_counter() + seconds
        with torch.inference_mode():
            samples = [time_ms()]  # Warms up, and stands alone only if it takes the whole turn.
            while time.perf_counter() < deadline:
                samples.append(time_ms())
        return Timing.of(samples[1:] or samples)

    return turn
