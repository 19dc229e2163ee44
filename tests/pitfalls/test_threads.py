"""How many threads compute."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.models import add_model, plus

# The server alone sees these files, in a mount namespace of its own.
UNSHARE = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
BIND = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'


@pytest.fixture
def three_models(tmp_path):
    for name in "abc":
        add_model(tmp_path / "models", name, None, plus(1))
    return f"--model-repository={tmp_path / 'models'}"


@pytest.mark.parametrize(
    ("files", "flags", "threads"),
    [
        ({"cpu.max": "200000 100000"}, [], min(2, len(os.sched_getaffinity(0)))),
        ({"cpu.max": "100000 100000"}, [], 1),
        ({"cpu.cfs_quota_us": "100000", "cpu.cfs_period_us": "100000"}, [], 1),
        ({"cpu.max": "100000 100000"}, ["--threads=3"], 3),
    ],
)
def test_the_cgroups_quota_sizes_the_pool(start, three_models, tmp_path, files, flags, threads):
    controllers = Path("/proc/self/cgroup").read_text().split(":")[1]
    (tmp_path / "cgroup" / controllers).mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "cgroup" / controllers / name).write_text(text)
    prefix = [*UNSHARE, BIND, tmp_path / "cgroup"]
    if subprocess.run(["env", *prefix, "true"]).returncode != 0:
        pytest.skip("this machine gives a test no mount namespace")
    assert f"cpu: {threads} thread" in start(three_models, *flags, prefix=prefix).log()


def test_three_models_share_one_pool(start, three_models):
    def threads_with(size):
        server = start(three_models, f"--threads={size}")
        x = {"name": "x", "datatype": "FP32", "shape": [1, 1], "data": [1]}
        for name in "abc":
            assert server.rest(f"/v2/models/{name}/infer", {"inputs": [x]}).status == 200
        return len(os.listdir(f"/proc/{server.pid}/task"))

    # The pool is large, so that gRPC's threads, which come and go, do not count.
    assert threads_with(61) - threads_with(1) == pytest.approx(60, abs=20)
