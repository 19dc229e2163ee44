"""Models joined by `ensemble_scheduling`."""

import threading
from functools import partial

import numpy as np
import pytest
from callers import TRANSPORTS, Caller, row, together
from numpy.testing import assert_array_equal
from repository import SIMPLE_CONFIG, simple

from tests.support.models import add_model, model_bytes, node, plus
from tests.support.pipelines import PATIENT, chain, ensemble, recorder, recorder_config, step

EXPLICIT = "--model-control-mode=explicit"
X = row(1)


@pytest.fixture(autouse=True)
def members(repository):
    add_model(repository, "one", None, plus(1))
    add_model(repository, "ten", "version_policy { all {} }", plus(10), plus(100))
    add_model(repository, "simple", SIMPLE_CONFIG, simple())
    (repository / "simple" / "labels.txt").write_text("cat")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_branches_and_nested_ensembles(repository, serve_own, transport):
    add_model(repository, "twice", chain("one", "one"))
    steps = [
        step("simple", {"a": "left", "b": "right"}, {"sum": "y", "difference": "unused"}),
        step("twice", {"x": "x"}, {"y": "left"}),
        step("ten", {"x": "x"}, {"y": "right"}, "model_version: 1"),
    ]
    add_model(repository, "diamond", ensemble(*steps, x="[4]", y="[4]"))
    caller = Caller(transport, serve_own("--exit-on-error"))
    x = np.concatenate([X, row(2)])
    assert_array_equal(caller.y("diamond", x), 2 * x + 12)
    assert [caller.counts(name) for name in ("diamond", "twice", "one")] == [(1, 1), (1, 1), (2, 2)]
    assert caller.get("model_metadata", "diamond")["platform"] == "ensemble"
    with caller.fails("INVALID_ARGUMENT", "max_batch_size"):
        caller.y("diamond", np.zeros((5, 4), np.float32))


def test_a_step_batches_with_its_models_other_callers(repository, serve_own):
    add_model(repository, "trios", f"max_batch_size: 3 dynamic_batching {{ {PATIENT} }}", plus(5))
    add_model(repository, "e", chain("one", "trios", "one", more="max_batch_size: 1"))
    caller = Caller("grpc", serve_own())
    ys = together(*(partial(caller.y, m, row(i)) for i, m in enumerate(["e", "trios", "e"])))
    assert_array_equal(ys, [row(0) + 7, row(1) + 5, row(2) + 7])
    assert caller.counts("trios") == (3, 1)


def test_a_row_passes_between_models_with_and_without_a_batch_axis(repository, serve_own):
    negate = model_bytes([node("Neg", ["x"], ["y"])], {"x": [4]}, {"y": [4]})
    add_model(repository, "negate", None, negate)
    add_model(repository, "e", chain("one", "negate", "one"))
    caller = Caller("grpc", serve_own())
    assert_array_equal(caller.y("e", X), -X)
    with caller.fails("INVALID_ARGUMENT", r'step 2 \(model "negate"\).*"t1" is float32\[2,4\]'):
        caller.y("e", np.zeros((2, 4), np.float32))


def test_a_sequence_passes_through(repository, serve_own):
    add_model(repository, "recorder", recorder_config(), recorder())
    add_model(repository, "e", chain("one", "recorder"))
    caller = Caller("grpc", serve_own())
    caller.y("e", row(0, 1), sequence_id=7, sequence_start=True)
    assert caller.y("e", row(1, 1), sequence_id=7, sequence_end=True).tolist() == [
        [1, 101, 0, 1, 0]
    ]


def test_a_sequence_ends_if_its_request_fails_after_changing_the_state(repository, serve_own):
    add_model(repository, "recorder", recorder_config(), recorder())
    add_model(repository, "four", 'max_batch_size: 4 input { name: "x" dims: [4] }', plus(0))
    add_model(repository, "e", chain("recorder", "four"))
    caller = Caller("grpc", serve_own())
    caller.y("e", row(0, 1), sequence_id=7, sequence_start=True)
    for words in ('step 2 .*"t1" is float32', "not open"):
        with caller.fails("INVALID_ARGUMENT", words):
            caller.y("e", row(0, 1), sequence_id=7)


def test_the_absence_of_an_optional_input_is_passed_on(repository, serve_own):
    shapes = {"x": [4], "b": [4]}, {"y": [4]}
    model = model_bytes([node("Add", "xb", "y")], *shapes, b=np.ones(4, np.float32))
    optional = 'input { name: "b" data_type: TYPE_FP32 dims: [4] optional: true }'
    add_model(repository, "add", optional, model)
    add_model(
        repository, "e", ensemble(step("add", {"x": "x", "b": "b"}, {"y": "y"}), more=optional)
    )
    caller, x = Caller("grpc", serve_own()), X[0]
    assert_array_equal(caller.y("e", x), x + 1)
    assert_array_equal(caller.client.infer("e", caller.inputs(x=x, b=x)).as_numpy("y"), 2 * x)


def test_reloading_a_member_leaves_no_gap(repository, serve_own):
    add_model(repository, "e", chain("one"))
    caller, done = Caller("grpc", serve_own(EXPLICIT, "--load-model=e")), threading.Event()

    def reload():
        try:
            for amount in (2, 1) * 10:
                add_model(repository, "one", None, plus(amount))
                caller.client.load_model("one")
                assert_array_equal(caller.y("e", X), X + amount)
        finally:
            done.set()

    def call():
        while not done.is_set():
            assert (caller.y("e", X) - X).tolist() in ([[1] * 4], [[2] * 4])

    together(reload, call, call)


def test_an_ensemble_brings_its_members_and_follows_them(repository, serve_own):
    add_model(repository, "inner", chain("one", "ten"))
    add_model(repository, "e", chain("inner"))
    caller = Caller("http", serve_own(EXPLICIT, "--load-model=ten"))
    client, names = caller.client, ["e", "inner", "one", "ten"]
    client.load_model("e")
    assert_array_equal(caller.y("e", X), X + 101)

    client.unload_model("one")
    assert not client.is_model_ready("e")
    assert 'member "inner": step 1 (model "one")' in caller.reasons()["e"]
    with caller.fails("UNAVAILABLE", '"one" was unloaded'):
        caller.y("e", X)
    client.load_model("e")
    assert all(map(client.is_model_ready, names))
    client.unload_model("e", unload_dependents=True)
    assert list(map(client.is_model_ready, names)) == [False, False, False, True]


def test_a_cycle_or_a_mismatch_is_refused_by_name(repository, serve_own):
    a, b = {"x": "a"}, {"y": "b"}
    cases = {
        "first": (chain("second"), 'cycle: "first" -> "second" -> "first"'),
        "second": (chain("first"), 'cycle: "second" -> "first" -> "second"'),
        "itself": (chain("itself"), 'cycle: "itself" -> "itself"'),
        "steps": (
            ensemble(step("one", {"x": "y"}, {"y": "a"}), step("ten", a, {"y": "y"})),
            'cycle keeps these from running: step 1 (model "one"), step 2 (model "ten")',
        ),
        "absent": (chain("one", "nowhere"), 'step 2 (model "nowhere"): unknown model'),
        "version": (
            ensemble(step("one", {"x": "x"}, {"y": "y"}, "model_version: 3")),
            'no version "3"',
        ),
        "unmade": (ensemble(step("one", a, {"y": "y"})), 'reads "a"'),
        "no output": (ensemble(step("one", {"x": "x"}, b)), 'no step gives output "y"'),
        "twice": (ensemble(*[step("one", {"x": "x"}, {"y": "y"})] * 2), '"y" comes from both'),
        "typo": (ensemble(step("one", {"z": "x"}, {"y": "y"})), 'no input "z"'),
        "unfed": (ensemble(step("simple", {"a": "x"}, {"sum": "y"})), '"b" is not in input_map'),
        "shape": (
            ensemble(step("simple", {"a": "x", "b": "x"}, {"sum": "y"}), x="[5]"),
            'tensor "x" is float32[-1,5]',
        ),
        "dtype": (chain("one").replace("TYPE_FP32", "TYPE_INT32", 1), 'tensor "x" is int32'),
        "rows": (
            ensemble(step("simple", {"a": "x", "b": "x"}, {"sum": "y"}), more="max_batch_size: 9"),
            "max_batch_size is 8, below the ensemble's 9",
        ),
        "python": ('backend: "python"', 'backend "python"'),
        "text": (chain("one").replace("TYPE_FP32", "TYPE_STRING", 1), 'TYPE_STRING on "x"'),
        "with python": (chain("python"), 'backend "python"'),
    }
    for name, (config, _) in cases.items():
        add_model(repository, name, config)
    caller = Caller("grpc", serve_own())
    reasons = caller.reasons()
    assert {n: reasons[n] for n, (_, words) in cases.items() if words not in reasons[n]} == {}
    assert_array_equal(caller.y("one", X), X + 1)
