"""MindSpore's files in the CLI and in a model repository."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.mindir import (
    EXPORTS,
    INT64,
    call,
    elements,
    entry,
    external_data,
    graph,
    model,
    parameter,
    tensor_type,
)

W = np.array([10, 20], np.float32)


def plus(weight):
    nodes = [call("y", "Add", "x", "w")]
    return model(graph("main", {"x": tensor_type([-1, 2])}, nodes, "y", [weight]), Add={})


def write_split(folder, location="model_variables/data_0"):
    """As MindSpore lays out a large model."""
    (folder / "model_variables").mkdir(parents=True)
    (folder / "model_variables/data_0").write_bytes(b"\1" + bytes(63) + W.tobytes())
    path = folder / "model_graph.mindir"
    path.write_bytes(plus(parameter("w", [2], external_data(location, 64, 8))))
    return path


def lenet_case():
    (case,) = json.loads((EXPORTS / "2.0.0/lenet.json").read_text())["cases"]
    tensors = *case["inputs"].values(), *case["expect"].values()
    return [np.float32(tensor["values"]).reshape(tensor["shape"]) for tensor in tensors]


def infer(server, name, x):
    tensor = {"name": name, "datatype": "FP32", "shape": np.shape(x), "data": np.ravel(x).tolist()}
    reply = server.rest("/v2/models/m/infer", {"inputs": [tensor]})
    assert reply.status == 200, reply.body
    (y,) = reply.json()["outputs"]
    return np.reshape(y["data"], y["shape"])


def test_run_takes_weights_from_a_checkpoint(cli, tmp_path):
    x, y = lenet_case()
    np.save(tmp_path / "x.npy", x)
    command = ["run", EXPORTS / "2.0.0/lenet.mindir", "--input", "x.npy", "--output-dir", "."]
    assert cli(*command, cwd=tmp_path).returncode == 0
    assert not np.allclose(np.load(tmp_path / "output0.npy"), y, atol=1e-3)
    assert cli(*command, "--weights", EXPORTS / "2.0.0/lenet.ckpt", cwd=tmp_path).returncode == 0
    assert_allclose(np.load(tmp_path / "output0.npy"), y, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lenet.ckpt"], "give it to a .mindir model with --weights"),
        (["lenet.json", "--weights", "lenet.ckpt"], "--weights is for a .mindir model"),
        (["lenet.mindir", "--weights", "none.ckpt"], "none.ckpt: cannot read it"),
        (["none.mindir"], "none.mindir: cannot read it"),
    ],
)
def test_the_cli_names_a_file_that_is_wrong(cli, arguments, cause):
    done = cli("explain", *arguments, cwd=EXPORTS / "2.0.0")
    assert done.returncode == 2 and cause in done.stderr


def test_both_clients_send_external_data(cli, opserve_client, tmp_path):
    path, x = write_split(tmp_path / "model"), np.float32([[1, 2]])
    assert_array_equal(opserve_client.load_mindir(path)(x).numpy(), x + W)
    np.save(tmp_path / "x.npy", x)
    assert cli("run", path, "--input", "x.npy", "--output-dir", ".", cwd=tmp_path).returncode == 0
    assert_array_equal(np.load(tmp_path / "output0.npy"), x + W)


def test_external_data_stays_in_the_models_folder(cli, opserve_client, start, repository):
    path = write_split(repository / "m/1", "../secret")
    (repository / "m/secret").write_bytes(bytes(72))
    with pytest.raises(Exception, match="must stay in the model's folder"):
        opserve_client.load_mindir(path)
    assert "must stay in the model's folder" in cli("explain", path).stderr
    server = start(f"--model-repository={repository}", "--model-control-mode=explicit")
    assert b"outside the model's folder" in server.rest("/v2/repository/models/m/load", {}).body


def test_a_served_model_takes_the_checkpoint_beside_it(start, repository):
    (repository / "m/1").mkdir(parents=True)
    for suffix in "mindir", "ckpt":
        shutil.copy(EXPORTS / f"2.0.0/lenet.{suffix}", repository / f"m/1/model.{suffix}")
    server = start(f"--model-repository={repository}")
    x, y = lenet_case()
    assert_allclose(infer(server, "input_data", x), y, atol=1e-5)
    assert server.rest("/v2/models/m").json()["platform"] == "mindspore_mindir"


def test_a_split_model_is_served_in_batches(start, repository):
    write_split(repository / "m/1")
    (repository / "m/config.pbtxt").write_text("""backend: "mindspore" max_batch_size: 2
        dynamic_batching { preferred_batch_size: 2 max_queue_delay_microseconds: 3600000000 }""")
    server = start(f"--model-repository={repository}")
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda x: infer(server, "x", x).tolist(), [[[1, 2]], [[3, 4]]])
        assert list(replies) == [[[11, 22]], [[13, 24]]]


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize(("limit_mib", "fits"), [(12, False), (28, True)])
def test_weights_count_once_towards_the_memory_limit(start, repository, is_apart, limit_mib, fits):
    w = np.ones((2 << 20, 2), np.float32)  # 16 MiB.
    folder = repository / "m/1"
    folder.mkdir(parents=True)
    weight = parameter("w", w.shape, b"" if is_apart else elements(w))
    lookup = graph(
        "main", {"i": tensor_type([1], INT64)}, [call("y", "Gather", "w", "i")], "y", [weight]
    )
    (folder / "model.mindir").write_bytes(model(lookup, Gather={}))
    if is_apart:
        (folder / "model.ckpt").write_bytes(entry("w", w.shape, "Float32", w.tobytes()))
    flags = "--model-control-mode=explicit", f"--memory-limit={limit_mib}MiB"
    reply = start(f"--model-repository={repository}", *flags).rest(
        "/v2/repository/models/m/load", {}
    )
    assert reply.status == 200 if fits else b"--memory-limit" in reply.body, reply.body
