"""An ONNX model whose weights lie in a file beside it."""

import base64
import json

import numpy as np
import onnx
import pytest
from onnx.external_data_helper import set_external_data

from tests.support.models import add_model, model_bytes, node

WEIGHTS = np.array([10, 20], np.float32)
DECOY = np.array([77, 77], np.float32).tobytes()
FOLDER = "the model's folder"


def model_with_weights_at(location):
    plain = model_bytes([node("Add", ["x", "w"], ["y"])], {"x": [2]}, {"y": [2]}, w=WEIGHTS)
    model = onnx.load_from_string(plain)
    set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def save_workload(folder, location):
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model_with_weights_at(location))
    (folder / "w.bin").write_bytes(WEIGHTS.tobytes())
    (folder.parent / "w.bin").write_bytes(DECOY)
    vector = {"dtype": "float32", "shape": [2]}
    case = {
        "inputs": {"x": {**vector, "values": [1, 2]}},
        "expect": {"y": {**vector, "values": [11, 22]}},
    }
    workload = {"network": {"onnx": "model.onnx"}, "cases": [case]}
    (folder / "add.json").write_text(json.dumps(workload))


def post(server, path, document):
    reply = server.rest(path, document)
    return reply.status, reply.body.decode()


def infer(server):
    x = {"name": "x", "datatype": "FP32", "shape": [2], "data": [1, 2]}
    status, body = post(server, "/v2/models/m/infer", {"inputs": [x]})
    assert status == 200, body
    return json.loads(body)["outputs"][0]["data"]


@pytest.fixture
def explicit_server(start, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "w.bin").write_bytes(DECOY)
    flags = ["--model-repository", tmp_path / "models", "--model-control-mode=explicit"]
    return start(*flags, cwd=tmp_path)


def load_from_disk(server, tmp_path, location):
    add_model(tmp_path / "models", "m", None, model_with_weights_at(location))
    (tmp_path / "models/m/1/w.bin").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "models/m/w.bin").write_bytes(DECOY)
    return post(server, "/v2/repository/models/m/load", {})


def upload(server, _, location):
    files = {
        "1/model.onnx": model_with_weights_at(location),
        "1/w.bin": WEIGHTS.tobytes(),
        "w.bin": DECOY,
    }
    parameters = {f"file:{name}": base64.b64encode(data).decode() for name, data in files.items()}
    return post(
        server, "/v2/repository/models/m/load", {"parameters": parameters | {"config": "{}"}}
    )


def test_the_client_looks_beside_the_model_and_not_in_its_own_folder(run_test, tmp_path):
    save_workload(tmp_path / "my model", "w.bin")
    code, output = run_test("my model/add.json", cwd=tmp_path)
    assert code == 0, output


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin"])
def test_the_client_stays_in_the_models_folder(location, run_test, tmp_path):
    save_workload(tmp_path / "my model", location.format(tmp_path))
    code, output = run_test(tmp_path / "my model")
    assert code == 2
    assert FOLDER in output


@pytest.mark.parametrize("load", [load_from_disk, upload])
def test_the_server_looks_beside_the_model_and_nowhere_else(load, explicit_server, tmp_path):
    for location in ["../w.bin", f"{tmp_path}/w.bin"]:
        status, body = load(explicit_server, tmp_path, location)
        assert status == 400
        assert FOLDER in body
    assert load(explicit_server, tmp_path, "w.bin")[0] == 200
    assert infer(explicit_server) == [11, 22]
