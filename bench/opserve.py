"""opserve as a contestant: a server of its own, driven through the command line."""

import ctypes
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from timing import Timing
from torch import Tensor
from workloads import Workload

START_SECONDS = 120


class OpserveError(Exception):
    """opserve failed, or gave a wrong result."""


@dataclass
class Server:
    cli: Path
    address: str
    backend: str

    def check(self, file: Path) -> None:
        self._call("test", file)

    def time(self, file: Path, seconds: float) -> Timing:
        compute = self._call("bench", file, "--compute-only", "--seconds", str(seconds))["compute"]
        return Timing(compute["min_ms"], compute["median_ms"])

    def _call(self, *arguments: str | Path) -> Any:  # noqa: ANN401  # Parsed JSON.
        shared = ["--server", self.address, "--backend", self.backend, "--no-fallback", "--json"]
        done = subprocess.run([self.cli, *arguments, *shared], capture_output=True, text=True)
        if done.returncode != 0:
            raise OpserveError(f"opserve {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)


@contextmanager
def serve(cli: Path, opserved: Path, backend: str, threads: int, folder: Path) -> Iterator[Server]:
    """Keeps its socket and its log in `folder`."""
    socket, log = folder / "socket", folder / "log"
    command = [str(opserved), "--backend", backend, "--threads", str(threads)]
    command += ["--unix-socket", str(socket), "--grpc-port", "0"]
    with (
        log.open("w") as stream,
        subprocess.Popen(command, stdout=stream, stderr=stream) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise OpserveError(f"opserved did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield Server(cli, f"unix:{socket}", backend)
        finally:
            process.terminate()


def save_tensor(tensor: Tensor, file: Path) -> dict[str, object]:
    """Writes a .npy file, which takes no NumPy, and gives its entry for a workload file."""
    tensor = tensor.cpu().contiguous()
    dtype, code = {torch.float16: ("float16", "<f2"), torch.float32: ("float32", "<f4")}[
        tensor.dtype
    ]
    header = repr({"descr": code, "fortran_order": False, "shape": tuple(tensor.shape)})
    prefix = b"\x93NUMPY\x01\x00" + (118).to_bytes(2, "little") + f"{header:117}\n".encode()
    file.write_bytes(prefix + ctypes.string_at(tensor.data_ptr(), tensor.nbytes))
    return {"dtype": dtype, "shape": list(tensor.shape), "file": file.name}


def write_workload(template: Path, work: Workload, want: Tensor, atol: float, folder: Path) -> Path:
    """The template's network on the peers' own tensors, expecting `want`."""
    workload = json.loads(template.read_text())
    network = workload["network"]
    network["nodes"][0]["attrs"].update(work.attrs)

    def save(name: str, tensor: Tensor) -> dict[str, object]:
        return save_tensor(tensor, folder / f"{name}.npy")

    inputs = {}
    for entry, tensor in zip(network["inputs"], work.opserve_inputs or work.inputs, strict=True):
        entry["shape"] = list(tensor.shape)
        inputs[entry["name"]] = save(entry["name"], tensor)
    network["parameters"] = [
        {"name": entry["name"], **save(entry["name"], weight)}
        for entry, weight in zip(
            network.get("parameters", []), work.module.parameters(), strict=True
        )
    ]
    case = {"inputs": inputs, "expect": {"y": save("y", want)}}
    # A GPU replays a plan as a graph from its second run on, and replays are what is timed.
    cases = [case] * (4 if want.is_cuda else 1)
    file = folder / template.name
    file.write_text(json.dumps(workload | {"cases": cases, "rtol": 0, "atol": atol}))
    return file
