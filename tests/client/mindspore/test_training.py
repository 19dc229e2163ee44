import json
from pathlib import Path

import numpy as np
import pytest

import opserve.mindspore as ms
import training
from opserve.mindspore import Parameter, Tensor, nn

RECORDED = json.loads(Path(__file__).with_name("training.json").read_text())
EXPORTS = Path(__file__).parents[2] / "workloads/mindir/2.0.0"


@pytest.mark.parametrize("name", training.NETWORKS)
def test_a_network_trains_with_mindspores_losses(mode, name):
    np.testing.assert_allclose(training.train(ms, name), RECORDED[name], rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", training.OPTIMISERS)
def test_an_optimiser_steps_as_mindspores_does(mode, name):
    np.testing.assert_allclose(training.optimise(ms, name), RECORDED[name], rtol=1e-4, atol=1e-6)


def test_attention_gives_mindspores_values(mode):
    np.testing.assert_allclose(training.attend(ms), RECORDED["attention"], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda p: nn.Momentum([], 0.1, 0.9), ValueError),
        (lambda p: nn.Momentum([p], -0.1, 0.9), ValueError),
        (lambda p: nn.Momentum([Tensor(1.0)], 0.1, 0.9), TypeError),
        (lambda p: nn.Momentum([{"params": [p], "rate": 1}], 0.1, 0.9), KeyError),
        (lambda p: nn.Momentum([{"params": [p]}, {"params": [p]}], 0.1, 0.9), RuntimeError),
        (lambda p: nn.Adam([p], beta1=1.0), ValueError),
    ],
)
def test_an_optimiser_refuses_bad_settings(make, error):
    with pytest.raises(error):
        make(Parameter(Tensor([1.0])))


def test_a_checkpoint_restores_a_network(tmp_path):
    def network():
        cell = nn.SequentialCell(nn.Dense(200, 3))
        cell.count = Parameter(Tensor(np.random.randint(99), ms.int32))
        return cell

    saved, loaded = network(), network()
    ms.save_checkpoint(saved, tmp_path / "net", append_dict={"epoch": 7})
    found = ms.load_checkpoint(tmp_path / "net.ckpt")
    assert int(found["epoch"]) == 7
    assert ms.load_param_into_net(loaded, found) == ([], ["epoch"])
    for one, other in zip(saved.get_parameters(), loaded.get_parameters(), strict=True):
        assert (one.dtype, one.shape, one.tolist()) == (other.dtype, other.shape, other.tolist())
    with pytest.raises(RuntimeError, match=r"0.weight is Float32\[3, 2\]"):
        ms.load_param_into_net(nn.SequentialCell(nn.Dense(2, 3)), found)


def test_a_graph_cell_runs_an_export(mode):
    def array(tensor):
        return np.array(tensor["values"], tensor["dtype"]).reshape(tensor["shape"])

    net = nn.GraphCell(ms.load(EXPORTS / "nested_loops.mindir"))
    for case in json.loads((EXPORTS / "nested_loops.json").read_text())["cases"]:
        result = net(*(Tensor(array(x)) for x in case["inputs"].values()))
        np.testing.assert_allclose(result.asnumpy(), array(case["expect"]["output0"]), rtol=1e-4)


def test_a_checkpoint_does_not_pass_over_a_graph_cells_weights(tmp_path):
    net = nn.SequentialCell(nn.GraphCell(ms.load(EXPORTS / "lenet.mindir")))
    with pytest.raises(NotImplementedError, match="checkpoints of a GraphCell"):
        ms.load_checkpoint(EXPORTS / "lenet.ckpt", net)
    with pytest.raises(NotImplementedError, match="checkpoints of a GraphCell"):
        ms.save_checkpoint(net, tmp_path / "net")
