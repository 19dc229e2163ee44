"""The GPU check's own servers, on the host harness."""

import os
import time
from pathlib import Path

import pytest
from findings import Verdict
from served import callers_check, self_check_time, serving, start_check

from tests.support.server import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
CUDA_ON_HOST = ROOT / "kernels/cuda/libopserve_cuda_on_host.so"
NETWORK = ROOT / "tests/workloads/onnx/residual_block.json"


def harness(*flags, library=CUDA_ON_HOST):
    if not CUDA_ON_HOST.exists():
        pytest.skip("this build has no CUDA back end")
    programs = (Path(os.environ[name]) for name in ("OPSERVE_PROGRAM", "OPSERVE_SERVER_PROGRAM"))
    flags = ["--backend=cuda", f"--cuda-library={library}", *flags]
    return serving(*programs, "cuda", time.monotonic() + PATIENCE_SECONDS, flags)


def test_a_server_starts_and_replays_for_many_callers():
    with harness() as server:
        for check in (start_check(server), callers_check(server, NETWORK)):
            assert check.verdict == Verdict.PASSED, check
        assert "s, bar" in self_check_time(server.log()).note and not server.warnings()


def test_callers_fail_where_nothing_replays():
    with harness("--no-cuda-graphs") as server:
        check = callers_check(server, NETWORK)
    assert check.verdict == Verdict.FAILED and "; 0 of" in check.note


def test_a_server_that_cannot_start_says_why(tmp_path):
    with harness(library=tmp_path / "missing.so") as server:
        check = start_check(server)
    assert check.verdict == Verdict.FAILED and "missing.so" in check.log
