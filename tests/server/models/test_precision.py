"""A served model's precision and `exact`."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest

from tests.server.models.calls import failure, infer, parameters
from tests.support.models import plus

# float16 has only even numbers from 2048 on.
X = np.float32([[2048, 1]])
STRICT = (X + 1).tolist()
HALF = (X.astype(np.float16) + np.float16(1)).tolist()
FP16 = parameters(precision="force_fp16")


@pytest.mark.parametrize(
    ("precision", "y"), [("strict", STRICT), ("tf32", STRICT), ("force_fp16", HALF)]
)
def test_a_request_runs_in_the_models_precision(serve_model, precision, y):
    server = serve_model(parameters(precision=precision), plus(1))
    assert infer(server, x=X) == {"y": y}
    assert "no effect" not in server.log()


def test_a_batch_does_too(serve_model):
    pairs = "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 3600000000 }"
    server = serve_model(FP16 + pairs, plus(1))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda x: infer(server, x=x), [X, X])) == [{"y": HALF}] * 2
    assert server.rest("/v2/models/m/stats").json()["model_stats"][0]["execution_count"] == 1


def test_the_warm_up_compiles_the_plan_that_every_caller_uses(serve_model):
    server = serve_model(FP16 + parameters(exact="true"), plus(1))
    x = X[:, :1]
    with opserve.Client(server.grpc) as client:
        model = client.open_model("m")
        infer(server, x=x)
        model.run(x)
        model.run(x, precision="force_fp16", exact=True)
        assert client.info().counters["plans_compiled"] == 1
        assert not model.run(x, exact=False).stats.plan_cached


def test_an_opened_model_has_it_unless_the_call_sets_its_own(serve_model):
    with opserve.Client(serve_model(FP16, plus(1)).grpc) as client:
        model = client.open_model("m")
        assert model(X).numpy().tolist() == HALF
        assert model.explain(X).precision == model.compare(X).report.precision == "force_fp16"
        assert model.run(X, precision="strict").outputs["y"].tolist() == STRICT


def test_the_cli_runs_it_by_name(serve_model, cli, tmp_path):
    server = serve_model(FP16 + parameters(exact="true"), plus(1))
    np.save(tmp_path / "x.npy", X)

    def run(*flags):
        command = ["run", "m", "--input=x=x.npy", "--output-dir=.", "--server", server.grpc]
        assert cli(*command, *flags, cwd=tmp_path).returncode == 0
        return np.load(tmp_path / "y.npy").tolist()

    assert run() == run("--exact") == HALF
    with opserve.Client(server.grpc) as client:
        assert client.info().counters["plans_compiled"] == 2  # The warm-up's, and one for both.
    assert run("--precision=strict") == STRICT


def test_a_load_request_may_choose_it(serve_model):
    server = serve_model(None, plus(1))
    config = json.dumps({"parameters": {"precision": {"string_value": "force_fp16"}}})
    assert (
        server.rest("/v2/repository/models/m/load", {"parameters": {"config": config}}).status
        == 200
    )
    assert infer(server, x=X) == {"y": HALF}


@pytest.mark.parametrize(("key", "value"), [("precision", "fp8"), ("exact", "maybe")])
def test_a_bad_value_fails_the_load(serve_model, key, value):
    reason = failure(serve_model(parameters(**{key: value}), plus(1)))
    assert f'config.pbtxt: parameter "{key}"' in reason and f'got "{value}"' in reason


def test_another_parameter_is_named_in_a_warning(serve_model):
    server = serve_model(parameters(precison="tf32"), plus(1))
    assert 'no effect: parameter "precison"' in server.log()
