"""What a saved network keeps besides its nodes and parameters."""

import json

import opserve
import pytest

from tests.server.models.calls import infer, parameters
from tests.server.models.test_precision import HALF, STRICT, X
from tests.support.models import plus


@pytest.fixture
def server(serve_model):
    return serve_model(None, plus(5))


@pytest.fixture
def save(server, cli, tmp_path):
    """Saves a workload that adds 1, with more fields, as the model "m"."""

    def run(*flags, **fields):
        network = {
            "inputs": [{"name": "x", "dtype": "float32", "shape": [1, 2]}],
            "parameters": [{"name": "one", "dtype": "float32", "shape": [], "values": [1]}],
            "nodes": [{"op": "Add", "inputs": ["x", "one"], "outputs": ["y"]}],
            "outputs": ["y"],
        }
        (tmp_path / "net.json").write_text(json.dumps({"network": network, **fields}))
        return cli(
            "models", "save", tmp_path / "net.json", "--name=m", "--server", server.grpc, *flags
        )

    return run


def saved_options(server):
    found = server.rest("/v2/models/m/config").json().get("parameters", {})
    return {key: value["string_value"] for key, value in found.items()}


def test_a_workloads_precision_outlives_the_server(server, save, start, repository):
    assert save("--exact", precision="force_fp16").returncode == 0
    for each in (server, start(f"--model-repository={repository}")):
        assert infer(each, x=X) == {"y": HALF}
        assert saved_options(each) == {"precision": "force_fp16", "exact": "true"}
    assert save("--precision=strict", precision="force_fp16").returncode == 0
    assert infer(server, x=X) == {"y": STRICT}


def test_python_saves_the_options_in_force_and_a_copy_keeps_them(server):
    with opserve.Client(server.grpc) as client:
        client.trace(lambda x: {"y": x + 1}, X).save("m", precision="force_fp16")
        assert infer(server, x=X) == {"y": HALF}
        client.open_model("m").save("copy")
        assert client.open_model("copy")(X).numpy().tolist() == HALF


def test_a_vmap_is_refused(save, repository):
    done = save(vmap={"in_axes": [0], "out_axes": [0]})
    assert done.returncode == 2 and "cannot hold a vmap" in done.stderr
    assert not (repository / "m" / "2").exists()


@pytest.mark.parametrize("setting", [{"precision": "strict"}, {"exact": "false"}])
def test_a_configuration_that_would_drop_them_refuses_the_save(save, repository, setting):
    (repository / "m" / "config.pbtxt").write_text(parameters(**setting))
    done = save("--exact", precision="force_fp16")
    assert done.returncode == 2 and "config.pbtxt sets" in done.stderr
    assert not (repository / "m" / "2").exists()


def test_a_strict_network_is_not_saved_into_a_lower_precision(save, repository):
    (repository / "m" / "config.pbtxt").write_text(parameters(precision="force_fp16"))
    done = save("--precision=strict", precision="force_fp16")
    assert done.returncode == 2 and "config.pbtxt sets force_fp16" in done.stderr


def test_a_later_configuration_wins(server, save, repository):
    assert save(precision="force_fp16").returncode == 0
    (repository / "m" / "config.pbtxt").write_text(parameters(precision="strict"))
    assert server.rest("/v2/repository/models/m/load", {}).status == 200
    assert infer(server, x=X) == {"y": STRICT}
