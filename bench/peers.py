"""PyTorch and ONNX Runtime as contestants, each at its best.

A peer starts from row-major inputs on the device and ends with a row-major output there, so
changes of layout are timed and transfers are not.
"""

import copy
import ctypes
import importlib
import importlib.util
import io
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from timing import Contestant, Timing
from torch import Tensor
from workloads import Workload

Run = Callable[[], Tensor]


class Unavailable(Exception):
    """This machine's build of a peer cannot do the work."""


def configure() -> None:
    warnings.filterwarnings("ignore", ".*(padding='same'|TorchScript|removed|Constant fold)")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    # Keep freed memory, or PyTorch pays for page faults in every call.
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_mmap_max, 0)
    libc.mallopt(m_trim_threshold, 2**31 - 1)


def versions() -> dict[str, str]:
    names = filter(importlib.util.find_spec, ["torch", "torchvision", "onnxruntime"])
    return {name: str(importlib.import_module(name).__version__) for name in names}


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
    dtype = torch.float32 if device == "cpu" else first.dtype
    plain = copy.deepcopy(work.module).to(device)
    runs: dict[str, Run] = {"torch": lambda: plain(first, *rest)}
    if dtype != first.dtype:
        runs["torch/float32"] = variant(torch.contiguous_format, dtype)
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(first.dim()):
        runs["torch/channels_last"] = variant(layout, dtype)
    return runs


def to_onnx(work: Workload) -> bytes:
    from onnx import helper, numpy_helper

    names = [f"x{i}" for i in range(len(work.inputs))]
    if work.onnx_node is None:
        file: Any = io.BytesIO()
        torch.onnx.export(
            work.module,
            tuple(work.inputs),
            file,
            input_names=names,
            output_names=["y"],
            opset_version=17,
            dynamo=False,
        )
        return bytes(file.getvalue())

    dtype = helper.np_dtype_to_tensor_dtype(work.inputs[0].numpy().dtype)
    attrs: dict[str, Any] = work.onnx_node.attrs
    graph = helper.make_graph(
        [helper.make_node(work.onnx_node.op, work.onnx_node.operands, ["y"], **attrs)],
        "op",
        [helper.make_tensor_value_info(f"x{i}", dtype, x.shape) for i, x in enumerate(work.inputs)],
        [helper.make_tensor_value_info("y", dtype, None)],
        [
            numpy_helper.from_array(weight.numpy(), f"x{i}")
            for i, weight in enumerate(work.module.parameters(), len(names))
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return bytes(model.SerializeToString())


def onnxruntime_run(work: Workload, like: Tensor, device: str, threads: int) -> Run:
    """Its output is allocated beforehand, as `like` is."""
    provider = f"{device.upper()}ExecutionProvider"
    try:
        import onnxruntime as ort

        if provider not in ort.get_available_providers():
            raise Unavailable(f"this build has no {provider}")
        model = to_onnx(work)
    except ImportError as error:
        raise Unavailable(str(error)) from error
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    settings = {"use_tf32": 0} if device == "cuda" else {}
    try:
        session = ort.InferenceSession(model, options, [(provider, settings)])
    except ort.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise Unavailable(str(error)) from error
    if provider not in session.get_providers():
        raise Unavailable(f"{provider} did not start")

    tensors = {f"x{i}": x.to(device) for i, x in enumerate(work.inputs)}
    tensors["y"] = torch.empty_like(like)
    binding = session.io_binding()
    for name, x in tensors.items():
        bind = binding.bind_output if name == "y" else binding.bind_input
        bind(name, device, 0, work.inputs[0].numpy().dtype, list(x.shape), x.data_ptr())

    def run() -> Tensor:
        session.run_with_iobinding(binding)
        return tensors["y"]

    return run


def contestant(run: Run, device: str) -> Contestant:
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
