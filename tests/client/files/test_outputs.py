"""Files that the CLI writes are whole or absent, and no reproducer replaces another."""

import json
import resource
import subprocess
import sys

import numpy as np
import opserve
import pytest

from tests.support.models import model_bytes, node


def full_disk(free_bytes):
    """For a child process. As on a full disk, one write is short and the next fails."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, free_bytes))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def run(cli, server, tmp_path):
    """Runs a command in a folder with x.npy, and a network whose square overflows in float16."""
    nodes = [node("ReduceMax", ["x"], ["a"]), node("Mul", ["x", "x"], ["b"])]
    (tmp_path / "net.onnx").write_bytes(model_bytes(nodes, {"x": [1000]}, {"a": [1], "b": [1000]}))
    (tmp_path / "out").mkdir()

    def command(*words, x=300, **options):
        np.save(tmp_path / "x.npy", np.full(1000, x, np.float32))
        return cli(*words, "--server", server.grpc, cwd=tmp_path, **options)

    return command


NET = ["net.onnx", "--input=x=x.npy"]
COMPARE = ["compare", *NET, "--precision=force_fp16", "--repro=out", "--json"]


@pytest.mark.parametrize(
    ("words", "free_bytes"),
    [
        (["run", *NET, "--output-dir=out"], 1000),  # The first output would fit.
        (["op", "Neg", "x.npy", "-o", "out/y.npy"], 1000),
        (["explain", *NET, "--trace=out/trace.json"], 20),
        (["compare", *NET, "--html=out/page.html"], 1000),
        (COMPARE, 1000),
    ],
)
def test_a_full_disk_leaves_the_old_files(run, tmp_path, words, free_bytes):
    assert run(*words).returncode in (0, 1)
    before = contents(tmp_path / "out")
    done = run(*words, x=400, preexec_fn=full_disk(free_bytes))
    assert done.returncode == 2 and "cannot write it: File too large" in done.stderr
    assert before and contents(tmp_path / "out") == before


def test_a_link_is_followed_and_a_mode_is_kept(run, tmp_path):
    real = tmp_path / "out" / "real.npy"
    real.touch(0o640)
    (tmp_path / "link.npy").symlink_to("out/real.npy")
    assert run("op", "Neg", "x.npy", "-o", "link.npy").returncode == 0
    assert np.load(real).tolist() == [-300] * 1000
    assert (tmp_path / "link.npy").is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_standard_output_is_written_in_place(run):
    done = run("op", "Neg", "x.npy", "-o", "/dev/stdout", errors="replace")
    assert done.returncode == 0 and "NUMPY" in done.stdout


def test_two_outputs_cannot_share_a_file(run, tmp_path):
    done = run("op", "Split", "--attr=output_num=2", "x.npy", "-o", "out/y", "-o", "./out/y")
    assert done.returncode == 2 and "two outputs would share it" in done.stderr
    assert not contents(tmp_path / "out")


def test_a_later_reproducer_gets_another_name(run, server, tmp_path):
    out = tmp_path / "out"
    assert json.loads(run(*COMPARE).stdout)["repro"] == "out/repro.json"
    first = contents(out)
    assert json.loads(run(*COMPARE, x=400).stdout)["repro"] == "out/repro_2.json"
    with opserve.Client(server.grpc) as client:
        network, x = client.load_onnx(tmp_path / "net.onnx"), np.full(1000, 500, np.float32)
        assert network.compare(x, precision="force_fp16", repro=out).repro == out / "repro_3.json"
    assert first.items() < contents(out).items()
    for name, x in [("repro", 300), ("repro_2", 400), ("repro_3", 500)]:
        assert np.load(out / f"{name}.input0.npy").max() == x
    assert json.loads(run("test", "out", "--json").stdout)["failed"] == 3


def test_python_leaves_no_part_of_a_reproducer(run, server, tmp_path):
    program = f"""import numpy, opserve
network = opserve.Client("{server.grpc}").load_onnx("net.onnx")
network.compare(numpy.full(1000, 300, "float32"), precision="force_fp16", repro="out")"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, preexec_fn=full_disk(1000))
    assert b"OSError" in done.stderr and not contents(tmp_path / "out")
