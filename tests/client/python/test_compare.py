import os
import subprocess

import numpy as np
import pytest

from opserve import Init, InvalidArgumentError, ops


def overflows_early(x):
    x = ops.Square(x + np.float32([1]))
    for _ in range(49):
        x = ops.Abs(x * 0.75)
    return x


def with_one_large_value(size):
    x = np.ones((2, size), np.float32)
    x[1, 2] = 299
    return x


def opserve_test(client, path):
    program = os.environ["OPSERVE_PROGRAM"]
    return subprocess.run([program, "--server", client.address, "test", path]).returncode


def test_a_right_network_passes(client, tmp_path):
    weight = Init("he_normal", (8, 3, 3, 3))
    x = Init("normal", (2, 3, 9, 9), sigma=1)
    network = client.trace(lambda x: ops.ReLU(ops.Conv2D(x, weight) + 1), x)

    comparison = network.compare(x, backend="cpu", repro=tmp_path / "repro")

    assert comparison and comparison.first_divergence is None and not comparison.findings
    assert [row.op for row in comparison.nodes] == ["Conv2D", "Add", "ReLU"]
    assert "3 of 3 nodes checked" in repr(comparison)
    assert comparison.repro is None and not (tmp_path / "repro").exists()


def test_the_reference_against_itself_is_no_pass(client):
    comparison = client.trace(ops.Neg, [1.0]).compare([2.0], backend="reference")
    assert not comparison and not comparison.diverged
    assert "nothing was checked" in str(comparison)


def test_an_overflow_is_named_with_its_line(client):
    x = with_one_large_value(4)
    network = client.trace(overflows_early, x)
    assert network.node_count == 100

    comparison = network.compare(x, precision="force_fp16")

    assert not comparison and comparison.first_divergence == "Square.1"
    [finding] = comparison.findings
    assert list(finding.difference.worst_index) == [1, 2]
    line = overflows_early.__code__.co_firstlineno + 1
    assert f"'Square.1' (test_compare.py:{line})" in repr(comparison)
    assert "off in 1 of 8 values; worst at [1, 2]: got inf, want 90000" in str(comparison)


@pytest.mark.parametrize("size", [4, 600_000])
def test_the_reproducer_fails_until_the_precision_is_raised(client, tmp_path, size):
    x = with_one_large_value(size)
    network = client.trace(lambda x: {"a/b é": -ops.Pow(x, 2)}, x)
    before = client.info().counters["resident_tensors"]

    repro = network.compare(x, precision="force_fp16", repro=tmp_path / "my repro").repro

    assert client.info().counters["resident_tensors"] == before
    assert opserve_test(client, repro) == 1
    repro.write_text(repro.read_text().replace("force_fp16", "strict"))
    assert opserve_test(client, repro) == 0


def test_a_tolerance_of_ones_own(client):
    x = np.float32([1 + 2**-12])  # float16 rounds it to 1.
    network = client.trace(ops.Neg, x)
    assert network.compare(x, precision="force_fp16", rtol=1e-3)
    assert network.compare(x, precision="force_fp16", atol=1e-3)
    assert network.compare(x, precision="force_fp16", rtol=1e-5).diverged
    assert network.compare(x, precision="force_fp16", rtol=0).diverged
    with pytest.raises(InvalidArgumentError):
        network.compare(x, rtol=-1)
