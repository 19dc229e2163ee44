"""The response cache."""

import numpy as np
import pytest
from callers import TRANSPORTS, Caller, metric, row
from numpy.testing import assert_array_equal

from tests.support.models import add_model, model_bytes, node, plus
from tests.support.pipelines import chain, recorder, recorder_config

CACHED = "response_cache { enable: true }"
FLAGS = ["--cache-config=local,size=100000", "--model-control-mode=explicit", "--load-model=*"]
X = row(1)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_only_an_equal_request_is_a_hit(repository, serve_own, transport):
    add_model(repository, "m", CACHED, plus(1))
    add_model(repository, "plain", None, plus(1))
    server = serve_own(*FLAGS)
    caller = Caller(transport, server)
    for x in (X, X, X.reshape(2, 2), row(2), X):
        assert_array_equal(caller.y("m", x), x + 1, strict=True)
        caller.y("plain", x)
    assert (caller.counts("m"), caller.counts("plain")) == ((5, 3), (5, 5))
    names = ["nv_cache_num_hits_per_model", "nv_cache_num_misses_per_model", "nv_inference_count"]
    assert [metric(server.scrape(), n, model="m", version="1") for n in names] == [2, 3, 4]


def test_a_reload_of_a_model_or_a_member_is_never_answered_from_before(repository, serve_own):
    add_model(repository, "m", CACHED, plus(1))
    add_model(repository, "e", chain("m") + CACHED)
    caller = Caller("grpc", serve_own(*FLAGS))
    for amount in (1, 2):
        add_model(repository, "m", None, plus(amount))
        caller.client.load_model("m")
        assert_array_equal([caller.y(m, X) for m in ("e", "e", "m")], [X + amount] * 3)
    assert (caller.counts("e"), caller.counts("m")) == ((4, 2), (4, 2))


def test_the_least_recently_used_go_first(repository, serve_own):
    add_model(repository, "m", CACHED, plus(1))
    caller = Caller("grpc", serve_own(*FLAGS))
    executions = []
    for number, width in [*((n, 10000) for n in (1, 2, 1, 3, 1, 2)), (4, 30000), (2, 10000)]:
        caller.y("m", row(number, width))
        executions.append(caller.counts("m")[1])
    assert executions == [1, 2, 2, 3, 3, 4, 5, 5]


def test_nothing_is_shared_between_tokens_draws_or_steps(repository, serve_own, tmp_path):
    shapes = {"x": [1, 4]}, {"y": [1, 4]}
    add_model(
        repository, "noise", CACHED, model_bytes([node("RandomUniformLike", "x", "y")], *shapes)
    )
    add_model(repository, "recorder", recorder_config() + CACHED, recorder())
    add_model(repository, "m", CACHED, plus(1))
    (tmp_path / "tokens").write_text("alice\nbob")
    server = serve_own(*FLAGS, f"--token-file={tmp_path / 'tokens'}")
    caller = Caller("grpc", server)
    alice, bob = ({"authorization": f"Bearer {name}"} for name in ("alice", "bob"))
    for headers in (alice, bob, bob):
        caller.y("m", X, headers=headers)
    assert metric(server.scrape(), "nv_cache_num_hits_per_model", model="m", version="1") == 1
    assert not np.array_equal(*(caller.y("noise", X, headers=bob) for _ in range(2)))
    steps = [
        caller.y("recorder", X, headers=bob, sequence_id=1, sequence_start=s) for s in (True, False)
    ]
    assert [y.size for y in steps] == [7, 11]
