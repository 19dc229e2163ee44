"""Names as people type them."""

import re

import pytest
from opserve import messages as m

from tests.server.limits.calls import Caller, chain, node, refusal, zeros
from tests.support.server import serve


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    with serve(
        "--session-lease=3600", log_file=tmp_path_factory.mktemp("spelling") / "log"
    ) as server:
        yield Caller(server)


@pytest.fixture(scope="module")
def ops(caller):
    return caller.service.ListOps(m.ListOpsRequest()).ops


def objection(caller, op, **attrs):
    """To a node with no inputs, whose attributes are read first."""
    network = m.Network(nodes=[node(op, [], "y", **attrs)], outputs=["y", "z"])
    network.nodes[0].outputs.append("z")
    network.nodes.append(node("NoSuchOp", ["y"], "last"))
    return str(refusal(lambda: caller.create(network)))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("conv2d", "Conv2D"),
        ("Cnov2D", "Conv2D"),
        ("Sbu", "Sub"),
        ("onnx.Cnov", "onnx.Conv"),
        ("Gemn", "onnx.Gemm"),
    ],
)
def test_a_misspelt_op_gets_the_nearest_name(caller, typed, meant):
    for call in lambda: caller.op(typed, zeros(1)), lambda: caller.create(chain(typed, 1, [1])):
        assert f'did you mean "{meant}"?' in str(refusal(call))


def test_a_name_like_no_other_gets_no_guess(caller):
    for typed in "Frobnicate", "Qq", "onnx.Qq":
        assert "did you mean" not in objection(caller, typed)


def test_every_attribute_is_suggested_for_its_misspelling(caller, ops):
    attributes = [(op.name, a.name) for op in ops for a in op.attributes if len(a.name) > 2]
    assert len(attributes) > 100
    for op, name in attributes:
        typed = name[1] + name[0] + name[2:] if name[0] != name[1] else name.upper()
        assert f'did you mean "{name}"?' in objection(caller, op, **{typed: 1})


def test_every_word_may_have_any_letter_case(caller, ops):
    words = [
        (op.name, attribute.name, word)
        for op in ops
        for attribute in op.attributes
        if (choices := re.fullmatch(r"one of (.*)", attribute.type))
        for word in choices[1].split(", ")
        if " " not in word
    ]
    assert {("Conv2D", "pad_mode", "same"), ("BiasAdd", "data_format", "NHWC")} < set(words)
    for op, name, word in words:
        as_listed = objection(caller, op, **{name: word})
        assert objection(caller, op, **{name: word.swapcase()}) == as_listed
        assert objection(caller, op, **{name: word + "?"}) != as_listed or "required" in as_listed


def test_another_letter_case_means_the_same(caller):
    x, weight = zeros(1, 5, 5, 2), zeros(1, 2, 2, 2)
    y = caller.op("Conv2D", x, weight, attrs={"pad_mode": "SAME", "data_format": "nhwc"})
    assert y.outputs[0].shape == [1, 5, 5, 1]
