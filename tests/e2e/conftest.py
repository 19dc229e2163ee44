import json
import os

import pytest
from tests.support.models import add_model, plus


@pytest.fixture(autouse=True)
def no_credentials_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPSERVE_TOKEN", "OPSERVE_TLS"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("OPSERVE_SERVER", raising=False)


@pytest.fixture
def workload(tmp_path):
    """Writes a file that negates `x`, and expects `y`."""

    def write(name, x=1, y=-1):
        scalar = {"dtype": "float32", "shape": []}
        network = {
            "inputs": [{"name": "x", **scalar}],
            "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]}],
            "outputs": ["y"],
        }
        case = {
            "inputs": {"x": {**scalar, "values": [x]}},
            "expect": {"y": {**scalar, "values": [y]}},
        }
        path = tmp_path / "suite" / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"name": name, "network": network, "cases": [case]}))
        return path

    return write


@pytest.fixture
def repository(tmp_path):
    """The flag for a repository whose model "add" adds `amount`."""

    def make(amount):
        add_model(tmp_path / f"models{amount}", "add", None, plus(amount))
        return f"--model-repository={tmp_path / f'models{amount}'}"

    return make
