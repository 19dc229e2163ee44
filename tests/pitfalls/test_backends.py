"""What each back end says that it did. CUDA runs on the host harness."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import opserve
from tests.harness.server import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
WORKLOADS = ROOT / "tests/workloads/pitfalls"
CUDA_ON_HOST = ROOT / "kernels/cuda/libopserve_cuda_on_host.so"
sys.path.append(str(ROOT / "deploy/gpu-check"))


@pytest.fixture(params=["cpu", "reference", "cuda"])
def backend(request):
    return request.param


@pytest.fixture
def flags(backend):
    if backend != "cuda":
        return ["--backend=cpu"]
    if not CUDA_ON_HOST.exists():
        pytest.skip("this build has no CUDA back end")
    return ["--backend=cuda", f"--cuda-library={CUDA_ON_HOST}"]


def test_float32_stays_strict_and_the_reply_says_so(start, flags, backend):
    x, w = np.full((1, 64, 1, 1), 1 + 2**-12, np.float32), np.ones((64, 64, 1, 1), np.float32)
    with opserve.Client(start(*flags).grpc, backend=backend) as client:
        network = client.trace(lambda x: client.ops.Conv2D(x, w), x)
        for y in (client.ops.Conv2D(x, w), network(x)):
            assert (y.stats.backend, y.stats.precision) == (backend, "strict")
            assert set(y.numpy().flat) == {64.015625}
        used = network.run(x, precision="tf32").stats.precision
        assert used == ("tf32" if backend == "cuda" else "strict")


def test_compare_names_the_first_node_that_overflows(start, cli, flags, backend):
    file, server = WORKLOADS / "force_fp16_overflows.json", start(*flags)
    done = cli("compare", file, "--json", "--server", server.grpc, "--backend", backend)
    assert done.returncode == 1, done.stderr
    assert json.loads(done.stdout)["first_divergence"] == "square"


def test_the_gpu_bundles_checks_of_one_server_pass(flags, backend):
    from served import served_checks

    programs = (Path(os.environ[name]) for name in ("OPSERVE_PROGRAM", "OPSERVE_SERVER_PROGRAM"))
    checks = served_checks(*programs, WORKLOADS, backend, time.monotonic() + PATIENCE_SECONDS, flags)
    assert [(check.verdict.name, check.log) for check in checks] == [("PASSED", "")] * 3


def test_a_missing_gpu_is_an_error_with_its_reason_and_no_result(start, cli, tmp_path):
    server = start("--backend=auto", env={"CUDA_VISIBLE_DEVICES": "-1"})
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    arguments = ["op", "Neg", "x.npy", "-o", "y.npy", "--server", server.grpc]
    done = cli(*arguments, "--backend=cuda", cwd=tmp_path)
    with opserve.Client(server.grpc) as client:
        (cuda,) = (backend for backend in client.info().backends if backend.name == "cuda")
        assert client.ops.Neg([1.0]).stats.backend == "cpu"
    assert done.returncode == 3 and cuda.description and cuda.description in done.stderr
    assert not (tmp_path / "y.npy").exists()
