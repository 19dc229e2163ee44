"""InferOp, called as a client in any language would."""

import json

import numpy as np
import pytest

from opserve import Error, Init, InvalidArgumentError, messages
from opserve._values import Array


def typed(*shape, dtype="float32"):
    return messages.Tensor(dtype=dtype, shape=shape)


def given(*values):
    return Array.of(np.array(values)).message()


@pytest.fixture
def infer(client):
    def ask(op, /, *inputs, output_count=0, **attrs):
        request = messages.InferOpRequest(
            session_id=client._session.id, op=op, inputs=inputs, output_count=output_count
        )
        request.attrs.update(attrs)
        reply = client._call().invoke(client._session.service.InferOp, request)
        return [f"{y.dtype}{list(y.shape)}" for y in reply.outputs], list(reply.shape_inputs)

    before = client.info().counters
    yield ask
    after = client.info().counters
    assert (after["runs"], after["plans_compiled"]) == (before["runs"], before["plans_compiled"])


def test_types_are_enough_even_beyond_the_memory(infer):
    huge = typed(1 << 20, 1 << 20)
    assert infer("MatMul", huge, typed(1 << 20, 3)) == (["float32[1048576, 3]"], [])
    assert infer("onnx.Less", typed(2, 1), typed(3)) == (["bool[2, 3]"], [])
    assert infer("Split", typed(4), output_num=2) == (["float32[2]"] * 2, [])


def test_optional_outputs_come_when_asked_for(infer):
    x, window = typed(1, 1, 4), {"kernel_shape": [2]}
    assert infer("onnx.MaxPool", x, **window)[0] == ["float32[1, 1, 3]"]
    assert infer("onnx.MaxPool", x, output_count=2, **window)[0][1] == "int64[1, 1, 3]"


def test_contents_are_read_only_where_they_decide_a_shape(infer):
    unreadable = messages.Tensor(dtype="float32", shape=[6], data=b"short")
    assert infer("onnx.Reshape", unreadable, given(2, -1)) == (["float32[2, 3]"], [1])
    assert infer("Neg", Init("one", (1 << 40,)).message()) == ([f"float32[{1 << 40}]"], [])
    assert infer("Gather", typed(3), given(99)) == (["float32[1]"], [])


def test_it_names_the_inputs_whose_values_it_lacks(infer):
    index = typed(1, dtype="int64")
    assert infer("onnx.Reshape", typed(6), index) == ([], [1])
    assert infer("onnx.NonZero", typed(6)) == ([], [0])
    assert infer("onnx.Slice", typed(6), given(1), index) == ([], [1, 2])
    assert infer("onnx.Slice", typed(6), given(1), given(4)) == (["float32[3]"], [1, 2])


def test_a_count_comes_from_a_resident_tensor(client, infer):
    x = client.tensor([0.0, 2, 0, 3])
    resident = messages.Tensor(id=x._value.resident("").id)
    assert infer("onnx.NonZero", resident) == (["int64[1, 2]"], [0])


def test_transforms_of_ops(infer):
    stack = typed(5, 6)
    assert infer("Vmap", stack, given(3, 2), op="onnx.Reshape") == (["float32[5, 3, 2]"], [1])
    nested = {"op": "Vjp", "op.op": "Mul", "op.wrt": [0, 1], "mapped": [0, 2]}
    assert infer("Vmap", stack, typed(), stack, **nested) == (["float32[5, 6]", "float32[5]"], [])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "reason"),
    [
        ("Add", [typed(2), typed(3)], {}, "SHAPE_MISMATCH"),
        ("onnx.Add", [typed(2), typed(3)], {}, "SHAPE_MISMATCH"),
        ("onnx.Reshape", [typed(6), given(4)], {}, "SHAPE_MISMATCH"),
        ("onnx.Not", [typed(2)], {}, "DTYPE_MISMATCH"),
        ("MaxPool", [typed(1, 1, 2, 2)], {"pad_mode": "diagonal"}, "INVALID_ATTRIBUTE"),
        ("onnx.Transpose", [typed(2)], {"output_count": 3}, "INVALID_REQUEST"),
        ("onnx.Expand", [typed(1), given(1 << 40, 1 << 40)], {}, "SIZE_OVERFLOW"),
        ("Nonsense", [], {}, "UNKNOWN_OP"),
    ],
)
def test_a_bad_call_is_refused_as_a_run_would_be(infer, op, inputs, attrs, reason):
    with pytest.raises(InvalidArgumentError) as caught:
        infer(op, *inputs, **attrs)
    assert (caught.value.reason, caught.value.op) == (reason, op)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (typed(-1), "input 0"),
        (typed(dtype="half"), "input 0"),
        (messages.Tensor(id=77), "no tensor 77"),
        (messages.Tensor(dtype="int8", shape=[2], data=b"x"), "input 0.*needs 2 bytes"),
        (Init("one", (1 << 45,)).message(), "memory"),
    ],
)
def test_a_bad_input_is_refused(infer, x, words):
    with pytest.raises(Error, match=words):
        infer("onnx.NonZero", x)


def declared(spec):
    """A workload's tensor, with its contents if the file lists them."""
    shape = spec.get("shape", [])
    if "values" not in spec:
        return typed(*shape, dtype=spec["dtype"])
    values = np.array([float(value) for value in spec["values"]])
    values = (values.view(complex) if "complex" in spec["dtype"] else values).reshape(shape)
    if "int" in spec["dtype"]:
        values = values.clip(-(2**62), 2**62)
    return Array.of(values, spec["dtype"]).message()


def test_the_types_are_those_that_the_workloads_expect(client, root):
    checked = set()
    for file in sorted((root / "tests/workloads").rglob("*.json")):
        workload = json.loads(file.read_text(encoding="utf-8-sig"))
        network, case = workload["network"], (workload.get("cases") or [{}])[0]
        if "vmap" in workload or "expect" not in case:
            continue
        specs = {x["name"]: x for x in network.get("parameters", [])} | case.get("inputs", {})
        known = {name: declared(spec) for name, spec in specs.items()}
        for node in network.get("nodes", []):
            inputs = [known.get(name) for name in node.get("inputs", [])]
            if "subgraphs" in node or None in inputs:
                continue
            request = messages.InferOpRequest(
                op=node["op"], inputs=inputs, output_count=len(node["outputs"])
            )
            request.attrs.update(node.get("attrs", {}))
            reply = client._call().ask(client._session.service.InferOp, request)
            if not reply.outputs:
                assert not all(inputs[i].HasField("data") for i in reply.shape_inputs), (file, node)
            for name, y in zip(node["outputs"], reply.outputs, strict=False):
                known[name] = y
                if wanted := case["expect"].get(name):
                    assert y == typed(*wanted.get("shape", []), dtype=wanted["dtype"]), (file, name)
                    checked.add(node["op"])
    assert len(checked) > 100
