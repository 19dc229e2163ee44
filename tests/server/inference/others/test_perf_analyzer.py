import csv
import subprocess
import sys

import pytest

from tests.support.server import PATIENCE_SECONDS

GLIBC = f"{sys.prefix}/x86_64-conda-linux-gnu/sysroot/lib64"
LOADER = [f"{GLIBC}/ld-linux-x86-64.so.2", "--library-path", f"{GLIBC}:{sys.prefix}/lib"]
# Counted windows, and any spread between them: no result here depends on the machine's speed.
BRIEFLY = "--measurement-mode=count_windows --measurement-request-count=64 -s 99999"


def totals(server, model):
    (found,) = server.rest(f"/v2/models/{model}/stats").json()["model_stats"]
    requests = found["inference_stats"]
    return requests["success"]["count"], requests["fail"]["count"], found["execution_count"]


@pytest.mark.parametrize(
    ("transport", "model", "flags"),
    [
        ("http", "simple", ""),
        ("grpc", "simple", ""),
        ("http", "simple", "-b 4 --input-tensor-format=json --output-tensor-format=json"),
        ("http", "simple", "--shared-memory=system"),
        ("grpc", "simple", "--shared-memory=system"),
        ("http", "batched", "--async --concurrency-range=32 --shape=x:4"),
        ("grpc", "batched", "--async --concurrency-range=32 --shape=x:4"),
        ("grpc", "batched", "--async --streaming --concurrency-range=32 --shape=x:4"),
        ("http", "chain", "--shape=x:4"),
        ("grpc", "chain", "--async --concurrency-range=4 --shape=x:4"),
        ("http", "recorder", "--shape=x:1 --sequence-length=8"),
        ("grpc", "recorder", "--streaming --concurrency-range=4 --shape=x:1 --sequence-length=8"),
    ],
)
def test_it_measures(request, server, tmp_path, transport, model, flags):
    report = tmp_path / "report.csv"
    command = [*LOADER, request.config.getoption("--perf-analyzer"), "-m", model, "-f", report]
    command += ["-i", transport, "-u", getattr(server, transport), *f"{BRIEFLY} {flags}".split()]
    before = totals(server, model)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Successful request count" in done.stdout  # It has read the server's statistics.
    (figures,) = csv.DictReader(report.read_text().splitlines())
    assert float(figures["Inferences/Second"]) > 0

    after = totals(server, model)
    successes, failures, executions = (a - b for a, b in zip(after, before, strict=True))
    assert successes >= 64
    assert failures == 0
    if model != "recorder":  # Its sequences share a batch when their lengths meet.
        assert executions < successes if model == "batched" else executions == successes
