"""--model-control-mode poll."""

import shutil

import pytest
from callers import Caller, row
from numpy.testing import assert_array_equal

from tests.support.models import add_model, plus
from tests.support.pipelines import chain
from tests.support.server import eventually

X = row(1)


@pytest.fixture
def caller(repository, serve_own):
    add_model(repository, "m", None, plus(1))
    return Caller("grpc", serve_own("--model-control-mode=poll", "--repository-poll-secs=0.05"))


def amount_of(caller, model):
    return (caller.y(model, X) - X).max()


def test_models_come_change_and_go(repository, caller):
    add_model(repository, "e", chain("m", "late"))
    eventually(lambda: "late" in caller.reasons()["e"])
    add_model(repository, "late", None, plus(10))
    eventually(lambda: caller.client.is_model_ready("e"))
    assert amount_of(caller, "e") == 11

    add_model(repository, "m", None, plus(1), plus(2))
    eventually(lambda: amount_of(caller, "e") == 12)
    shutil.rmtree(repository / "m" / "2")
    eventually(lambda: amount_of(caller, "m") == 1)
    shutil.rmtree(repository / "late")
    eventually(lambda: not caller.client.is_model_ready("late"))
    with caller.fails("INVALID_ARGUMENT", "--model-control-mode explicit"):
        caller.client.load_model("m")


def test_a_half_written_version_is_not_served(repository, caller):
    (repository / "m" / "2").mkdir()
    model = plus(2)
    with (repository / "m" / "2" / "model.onnx").open("wb", buffering=0) as file:
        file.write(model[: len(model) // 2])
        eventually(lambda: "the last reload failed" in caller.reasons()["m"])
        assert_array_equal(caller.y("m", X), X + 1)
        file.write(model[len(model) // 2 :])
    eventually(lambda: amount_of(caller, "m") == 2)
    assert caller.reasons() == {"m": ""}


def test_a_repository_that_is_away_keeps_its_models(repository, caller, tmp_path):
    repository.rename(tmp_path / "away")
    eventually(lambda: "the models stay as they are" in (tmp_path / "own.log").read_text())
    assert amount_of(caller, "m") == 1
