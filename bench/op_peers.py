# mypy: disable-error-code="import-not-found, import-untyped"
"""One op's call on ONNX Runtime and on PyTorch. A form counts only if it gives opserve's result."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from op_calls import OpCall

Run = Callable[[], Sequence[Any]]

# Where PyTorch's name is not the op's own in small letters.
TORCH_NAMES = {
    "Concat": "cat",
    "Equal": "eq",
    "GreaterOrEqual": "ge",
    "LessOrEqual": "le",
    "Max": "maximum",
    "Min": "minimum",
    "RealDiv": "div",
    "ReduceMax": "amax",
    "ReduceMin": "amin",
    "Select": "where",
}


def _schema(op: str) -> Any:  # noqa: ANN401
    """Of the op, or of ONNX's op with a MindSpore op's name."""
    name = op.rpartition(".")[2].lower()
    if op.startswith("onnx.microsoft."):
        schemas = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
        return next(s for s in schemas if s.name.lower() == name and s.domain == "com.microsoft")
    schemas = onnx.defs.get_all_schemas_with_history()
    found = [s for s in schemas if s.name.lower() == name and not s.domain]
    return sorted(found, key=lambda schema: schema.since_version)[-1]


def _attribute(value: Any, kind: str) -> object:  # noqa: ANN401
    if kind.endswith("S"):
        return [_attribute(x, kind[:-1]) for x in (value if isinstance(value, list) else [value])]
    if kind == "INT" and isinstance(value, str):
        return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value))
    return {"INT": int, "FLOAT": float, "STRING": str}[kind](value)


def _on_onnxruntime(call: OpCall, threads: int, opset: int) -> Run:
    schema = _schema(call.op)
    attrs = {k: _attribute(x, schema.attributes[k].type.name) for k, x in call.attrs.items()}
    names = [f"x{i}" if x.size or i == 0 else "" for i, x in enumerate(call.operands)]
    outputs = [f"y{i}" for i in range(call.outputs)]
    given = [
        (i, name, x) for i, (name, x) in enumerate(zip(names, call.operands, strict=True)) if name
    ]
    feed = {name: x for i, name, x in given if not call.is_constant(i)}
    number = onnx.helper.np_dtype_to_tensor_dtype
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(schema.name, names, outputs, domain=schema.domain, **attrs)],
        "call",
        [onnx.helper.make_tensor_value_info(n, number(x.dtype), x.shape) for n, x in feed.items()],
        list(map(onnx.helper.make_empty_tensor_value_info, outputs)),
        [onnx.numpy_helper.from_array(x, name) for _, name, x in given if name not in feed],
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in feed.items()}
    return partial(session.run_with_ort_values, outputs, values)


def _torch_forms(call: OpCall) -> Iterator[Callable[..., Any]]:
    """Each takes the operands."""
    own = call.op.rpartition(".")[2]
    name = TORCH_NAMES.get(own, re.sub("^Reduce", "", own)).lower()
    axis = call.attrs.get("axis", call.attrs.get("axes"))
    spaces = [torch, torch.nn.functional, torch.special, torch.linalg]
    for space in spaces:
        for found in (n for n in dir(space) if n.replace("_", "") == name and n.strip("_") == n):
            function = getattr(space, found)
            yield function
            for dim in [-1, 0] if axis is None else [np.array(axis, int).tolist()]:
                yield partial(function, dim=dim)
                yield partial(function, dim=dim, keepdim=True)
                yield lambda *xs, f=function, dim=dim: f(xs, dim=dim)


def _as_tuple(results: Any) -> tuple[Any, ...]:  # noqa: ANN401
    return results if isinstance(results, tuple) else (results,)


def _on_torch(call: OpCall, form: Callable[..., Any]) -> Run:
    tensors = [torch.from_numpy(x) for x in call.operands]
    if not call.wrt:
        # A strided view leaves the copy, which opserve's time includes, to its reader.
        return lambda: [y.contiguous() for y in _as_tuple(form(*tensors))]
    cotangent = tensors.pop()
    wrt = [tensors[i].requires_grad_() for i in call.wrt]
    return lambda: torch.autograd.grad(form(*tensors), wrt, cotangent)


def _agrees(got: Sequence[Any], wanted: Sequence[np.ndarray]) -> bool:
    for y, want in zip((y.numpy() for y in got), wanted, strict=True):
        size = np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=0)
        if (y.shape, y.dtype) != (want.shape, want.dtype):
            return False
        if not np.allclose(y, want, rtol=1e-3, atol=1e-3 * size, equal_nan=True):
            return False
    return True


def _crashes(make: Callable[[], Run]) -> bool:
    """ONNX Runtime's own ops check their inputs little, so a copy of this process tries first."""
    if (child := os.fork()) == 0:
        with suppress(Exception):
            make()()
        os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def peers_of(call: OpCall, wanted: Sequence[np.ndarray], threads: int) -> dict[str, Run]:
    torch.set_num_threads(threads)
    onnxruntime.set_default_logger_severity(4)
    warnings.simplefilter("ignore")
    opsets = [] if call.wrt else [24, 21, 18]  # It has no kernel for some ops' newest versions.
    forms = {
        "ONNX Runtime": [partial(_on_onnxruntime, call, threads, opset) for opset in opsets],
        "PyTorch": [partial(_on_torch, call, form) for form in _torch_forms(call)],
    }
    if call.op.startswith("onnx.microsoft.") and any(map(_crashes, forms["ONNX Runtime"][:1])):
        del forms["ONNX Runtime"]
    runs: dict[str, Run] = {}
    for peer, makers in forms.items():
        for make in makers:
            with suppress(Exception):  # Most forms are guesses, which fail in every way.
                if peer not in runs and _agrees((run := make())(), wanted):
                    runs[peer] = run
    return runs
