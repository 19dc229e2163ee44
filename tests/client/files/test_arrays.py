""".npy files in each form that NumPy writes."""

import json

import numpy as np
import pytest


def copy_workload(folder, array, version=None):
    """Expects the file to hold 0 to 5 as float32[2,3]."""
    with (folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    matrix = {"dtype": "float32", "shape": [2, 3]}
    workload = {
        "network": {
            "inputs": [{"name": "x", **matrix}],
            "nodes": [{"op": "Abs", "inputs": ["x"], "outputs": ["y"]}],
            "outputs": ["y"],
        },
        "cases": [
            {
                "inputs": {"x": {**matrix, "file": "x.npy"}},
                "expect": {"y": {**matrix, "values": [0, 1, 2, 3, 4, 5]}},
            }
        ],
    }
    (folder / "copy.json").write_text(json.dumps(workload))
    return folder / "copy.json"


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_every_version_and_order_reads_the_same(version, order, dtype, run_test, tmp_path):
    array = np.array([[0, 1, 2], [3, 4, 5]], dtype, order=order)
    code, output = run_test(copy_workload(tmp_path, array, (version, 0)))
    stored = np.frombuffer((tmp_path / "x.npy").read_bytes()[-24:], dtype).tolist()
    assert stored == ([0, 3, 1, 4, 2, 5] if order == "F" else [0, 1, 2, 3, 4, 5])
    assert code == 0, output


@pytest.mark.parametrize(
    ("dtype", "name"),
    [("O", "object"), ("G", "long complex"), ("U1", "string"), ("f4,f4", "structured")],
)
def test_other_dtypes_are_refused_by_name(dtype, name, run_test, tmp_path):
    code, output = run_test(copy_workload(tmp_path, np.zeros((2, 3), dtype)))
    assert code == 2
    assert f"x.npy: {name} arrays" in output
