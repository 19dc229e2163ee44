"""ONNX Runtime, and an opserve server through the Python client."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import opserve

Arrays = dict[str, np.ndarray]


class Peer:
    """A model on ONNX Runtime. 0 threads are as many as there are cores."""

    def __init__(
        self, model: Path | onnx.ModelProto, *, optimize: bool = True, threads: int = 0
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised as well.
        options.intra_op_num_threads = threads
        # Its threads would otherwise spin through opserve's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = model if isinstance(model, Path) else model.SerializeToString()
        self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        self.inputs = [x.name for x in self._session.get_inputs()]
        self.outputs = [y.name for y in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self.outputs, self._session.run(None, inputs), strict=True))


class Server:
    """A private server, on which no step may fall back to another back end."""

    def __init__(self, program: Path, backend: str, *flags: str) -> None:
        self._process = opserve.PrivateServer(*flags, program=program)
        self._client = opserve.Client(
            self._process.address, backend=backend, forbid_fallback=True, timeout=3600
        )

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()
        self._process.close()

    def load(self, model: Path | onnx.ModelProto) -> opserve.Network:
        source = model if isinstance(model, Path) else model.SerializeToString()
        return self._client.load_onnx(source)

    def cpu_seconds(self) -> float:
        # What clock_getcpuclockid gives on Linux. /proc counts only in hundredths.
        return time.clock_gettime(~self._process.pid << 3 | 2)
