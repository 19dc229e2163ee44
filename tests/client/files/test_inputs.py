"""Inputs in order and in archives, and a saved network's file as the NETWORK."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

# Its inputs are not in the order of their names.
VECTOR = {"dtype": "float32", "shape": [2]}
SUBTRACT = {
    "inputs": [{"name": "b", **VECTOR}, {"name": "a", **VECTOR}],
    "nodes": [{"op": "Sub", "inputs": ["b", "a"], "outputs": ["y"]}],
    "outputs": ["y"],
}
B, A = np.float32([10, 70000]), np.float32([1, 2])


@pytest.fixture
def run(cli, tmp_path):
    """Gives y, or else the error."""
    (tmp_path / "net.json").write_text(json.dumps({"network": SUBTRACT}))
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", B)

    def run_on(*files, network="net.json"):
        inputs = [f"--input={file}" for file in files]
        done = cli("run", network, *inputs, "--output-dir", ".", cwd=tmp_path)
        assert done.returncode in (0, 2)
        return done.stderr if done.returncode else np.load(tmp_path / "y.npy")

    return run_on


def test_files_with_no_names_are_the_inputs_in_order(run):
    assert_array_equal(run("b.npy", "a.npy"), B - A)


@pytest.mark.parametrize("files", [["b.npy"], ["b.npy", "a=a.npy"], ["b.npy", "a.npy", "a.npy"]])
def test_without_names_there_must_be_one_file_for_each_input(run, files):
    assert "needs NAME= before it" in run(*files)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_inputs_by_name_or_in_order(run, tmp_path, save):
    save(tmp_path / "named.npz", a=A, b=B)
    save(tmp_path / "ordered.npz", B, A)
    save(tmp_path / "part.npz", a=A)
    for files in ["named.npz"], ["ordered.npz"], ["part.npz", "b=b.npy"]:
        assert_array_equal(run(*files), B - A)


def test_an_archive_may_be_zip64(run, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez_compressed(tmp_path / "x.npz", a=A, b=B)
    assert b"PK\6\6" in (tmp_path / "x.npz").read_bytes()
    assert_array_equal(run("x.npz"), B - A)


def test_an_archive_that_does_not_suit_is_refused(run, tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, a=A, b=B, c=A)
    assert 'x.npz: the network has no input "c"' in run("x.npz")
    np.savez(path, a=A, b=B)
    assert 'input "a" is given twice' in run("x.npz", "a=a.npy")
    assert "an archive has its own names" in run("a=x.npz")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(B.tobytes(), A.tobytes()))
    assert 'array "b": it is corrupt' in run("x.npz")
    path.write_bytes(whole[:-5])
    assert "cut off or corrupt" in run("x.npz")


def test_a_saved_network_runs_from_its_file_in_its_own_precision(
    run, cli, start, repository, tmp_path
):
    server = start(f"--model-repository={repository}", "--model-control-mode=explicit")
    flags = ["--server", server.grpc, "--precision=force_fp16"]
    assert cli("models", "save", "net.json", "--name=m", *flags, cwd=tmp_path).returncode == 0
    saved = repository / "m/1/model.opserve"
    assert_array_equal(run("b.npy", "a.npy", network=saved), [9, np.inf])
    (tmp_path / "cut.opserve").write_bytes(saved.read_bytes()[:-1])
    assert "cut.opserve: it is cut off or corrupt" in run(network="cut.opserve")
