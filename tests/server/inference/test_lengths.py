"""Requests of different lengths in one batch: ragged, or padded to buckets."""

from functools import partial

import numpy as np
import pytest
from callers import Caller, together
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.models import add_model, model_bytes, node
from tests.support.pipelines import PADDING, PATIENT, masked_mean, parameters

TRIOS = f"max_batch_size: 3 dynamic_batching {{ {PATIENT} }}\n"
RAGGED = 'input { name: "x" data_type: TYPE_FP32 dims: [-1] allow_ragged_batch: true }'
ROWS = [np.float32([[1, 2]]), np.float32([[3, 4, 5, 6]]), np.float32([[7]])]


def batch_input(kind):
    return f"""batch_input {{
        kind: BATCH_{kind} target_name: "about" data_type: TYPE_FP32 source_input: "x" }}"""


def test_a_ragged_batch_is_joined_and_split(repository, serve_own):
    """Each request gets its own elements negated, and their sum from the offsets."""
    nodes = [
        node("Neg", ["x"], ["y"]),
        node("Concat", ["zero", "x"], ["led"], axis=0),
        node("CumSum", ["led", "axis"], ["sums"]),
        node("Cast", ["about"], ["offsets"], to=7),
        node("Gather", ["sums", "offsets"], ["at"]),
        node("Slice", ["at", "one", "far"], ["ends"]),
        node("Slice", ["at", "nought", "back"], ["starts"]),
        node("Sub", ["ends", "starts"], ["flat"]),
        node("Unsqueeze", ["flat", "one"], ["sum"]),
    ]
    indices = {"one": [1], "far": [99], "nought": [0], "back": [-1], "axis": 0}
    constants = {name: np.array(x) for name, x in indices.items()} | {"zero": np.float32([0])}
    shapes = {"about": ["b"], "x": ["n"]}, {"y": ["n"], "sum": ["r", 1]}
    config = f"""{TRIOS} {RAGGED} {batch_input("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO")}
        output [{{ name: "y" data_type: TYPE_FP32 dims: [-1] }}, {{ name: "sum" }}]
        batch_output {{ target_name: "y" source_input: "x" }}"""
    add_model(repository, "m", config, model_bytes(nodes, *shapes, **constants))
    caller = Caller("grpc", serve_own("--exit-on-error"))
    replies = together(*(partial(caller.client.infer, "m", caller.inputs(x=x)) for x in ROWS))
    for x, reply in zip(ROWS, replies, strict=True):
        assert_array_equal(reply.as_numpy("y"), -x, strict=True)
        assert reply.as_numpy("sum").tolist() == [[x.sum()]]
    assert caller.counts("m") == (3, 1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ELEMENT_COUNT", [6, 6]),
        ("ACCUMULATED_ELEMENT_COUNT", [6, 12]),
        ("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", [0, 6, 12]),
        ("MAX_ELEMENT_COUNT_AS_SHAPE", [0] * 6),
        ("ITEM_SHAPE", [[3]] * 4),
        ("ITEM_SHAPE_FLATTEN", [3] * 4),
    ],
)
def test_each_kind_of_batch_input(repository, serve_own, kind, expected):
    """Two requests of two rows meet, and each row gets all of the batch input."""
    shape = np.shape(expected)
    nodes = [node("Add", ["about", "zeros"], ["y"])]
    shapes = {"x": ["n"], "about": list("ab")[: len(shape)]}, {"y": ["r", *shape]}
    model = model_bytes(nodes, *shapes, zeros=np.zeros((4, *[1] * len(shape)), np.float32))
    config = f"max_batch_size: 4 dynamic_batching {{ {PATIENT} }} {RAGGED} {batch_input(kind)}"
    add_model(repository, "m", config, model)
    call = partial(Caller("grpc", serve_own("--exit-on-error")).y, "m", np.ones((2, 3), np.float32))
    assert [y.tolist() for y in together(call, call)] == [[expected] * 2] * 2


def check_masked_mean(caller, x):
    reply = caller.client.infer("m", caller.inputs(x=x, mask=np.ones_like(x)))
    mean = x.mean(1, keepdims=True)
    assert_allclose(reply.as_numpy("y"), x - mean, atol=1e-6, strict=True)
    assert_allclose(reply.as_numpy("mean"), mean, atol=1e-6, strict=True)
    assert_array_equal(reply.as_numpy("pairs"), x[:, :, None] * x[:, None], strict=True)


def test_lengths_of_one_bucket_share_a_batch_and_are_cut_back(repository, serve_own):
    add_model(repository, "m", TRIOS + parameters(PADDING), masked_mean())
    server = serve_own("--exit-on-error")
    caller = Caller("grpc", server)
    together(*(partial(check_masked_mean, caller, x) for x in ROWS))
    assert caller.counts("m") == (3, 1)
    for length in (5, 8, 9):  # The last is beyond every bucket.
        check_masked_mean(caller, np.arange(3 * length, dtype=np.float32).reshape(3, length))
    assert "no effect" not in server.log()


def test_padding_is_never_guessed(repository, serve_own):
    delay = "dynamic_batching { max_queue_delay_microseconds: 100000 }"
    add_model(repository, "m", f"max_batch_size: 3 {delay}", masked_mean())
    caller = Caller("grpc", serve_own())
    together(*(partial(check_masked_mean, caller, x) for x in ROWS))
    assert caller.counts("m") == (3, 3)


def test_what_cannot_be_padded_or_joined_is_refused_by_name(repository, serve_own):
    def padded(**changes):
        return parameters({k: v for k, v in (PADDING | changes).items() if v is not None})

    doubling = [node("Concat", ["x", "mask"], ["y"], axis=1)]
    doubled = model_bytes(doubling, {"x": ["n", "m"], "mask": ["n", "m"]}, {"y": ["n", "k"]})
    cases = {
        '"pad_value:mask": padding to length buckets needs it': padded(**{"pad_value:mask": None}),
        '"pad_value:z": the model has no input "z"': padded(**{"pad_value:z": 0}),
        '"pad_value:x": it must be a number': padded(**{"pad_value:x": "none"}),
        '"length_buckets": it must be rising': padded(length_buckets="8,4"),
        '"length_axis": it must be an axis': padded(length_axis=0),
        "axis 2 of [-1, -1] is not dynamic": padded(length_axis=2),
        "must take it as a vector": RAGGED,
        '"about", which is no input': batch_input("ELEMENT_COUNT"),
        'output "y" cannot be cut back': padded(),
    }
    for number, config in enumerate(cases.values()):
        add_model(repository, str(number), TRIOS + config, doubled)
    reasons = Caller("grpc", serve_own()).reasons()
    assert {w: reasons[str(i)] for i, w in enumerate(cases) if w not in reasons[str(i)]} == {}
