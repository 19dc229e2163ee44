"""What becomes of a model, and what is refused."""

import numpy as np
import opserve
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.mindir import (
    BOOL,
    COMPLEX64,
    EXPORTS,
    STRING,
    call,
    constant,
    elements,
    external_data,
    field,
    graph,
    model,
    parameter,
    tensor_type,
)

X = {"x": tensor_type([2])}
W = np.array([10, 20], np.float32)
LENET = (EXPORTS / "2.0.0/lenet.mindir").read_bytes()


def plus(weight):
    return model(graph("main", X, [call("y", "Add", "x", "w")], "y", [weight]), Add={})


def refusal(client, file, weights=None):
    with pytest.raises(opserve.Error) as raised:
        client.load_mindir(file, weights)
    return f"{raised.value.reason} {raised.value}"


def test_inputs_keep_their_names_and_dynamic_sizes(opserve_client):
    network = opserve_client.load_mindir(EXPORTS / "2.7.0/transformer_dynamic.mindir")
    assert [(x.name, x.dtype, x.shape) for x in network.inputs.values()] == [
        ("tokens", "int32", [-1, -1])
    ]
    assert [(y.name, y.shape) for y in network.outputs.values()] == [("output0", [-1, -1, 8])]


def test_a_convolution_takes_its_batch_norm_and_activation_as_it_does_from_onnx(opserve_client):
    network = opserve_client.load_mindir(EXPORTS / "2.7.0/resnet_dynamic.mindir")
    plan = network.explain(np.ones((2, 3, 9, 9), np.float32), backend="cpu")
    assert any(step.name.startswith("Conv+") and "Relu" in step.name for step in plan.steps)


def test_a_loop_compiles_no_more_for_more_iterations(opserve_client):
    network = opserve_client.load_mindir(EXPORTS / "2.7.0/recurrence.mindir")
    x = np.ones((2, 3), np.float32)
    network.run(x, np.int32(3))
    assert network.run(x, np.int32(200)).stats.plan_cached


def test_raise_fails_only_the_runs_that_reach_it(opserve_client):
    network = opserve_client.load_mindir(EXPORTS / "2.7.0/checked.mindir")
    with pytest.raises(opserve.Error, match="the model raises an error: ValueError x is too wide"):
        network.run(np.ones((3, 6), np.float32), np.ones((3, 6), np.float32))
    x = np.ones((3, 5), np.float32)
    assert_array_equal(network.run(x, x).outputs["output0"], x + 1)


def test_one_error_lists_all_that_is_unsupported(opserve_client):
    nodes = [
        constant("state", None),
        call("a", "Frobnicate", "x"),
        call("b", "Softmax", "a"),
        call("c", "Exp", "b"),
        call("d", "AssignAdd", "w", "c", "state"),
        call("e", "Transpose", "d", "x"),
        call("f", "Dropout", "e"),
    ]
    inputs = {**X, "z": tensor_type([2], STRING), "any": tensor_type([-2])}
    main = graph("main", inputs, nodes, "f", [parameter("w", [2], elements(W))])
    unreached = graph("other", X, [call("y", "Defenestrate", "x")], "y")
    plain = {op: {} for op in ("Frobnicate", "Defenestrate", "AssignAdd", "Transpose", "Dropout")}
    file = model(main, unreached, Softmax={"axis": "last"}, Exp={"base": 2.0}, **plain)
    message = refusal(opserve_client, file)
    assert message.startswith("INVALID_NETWORK")
    for part in (
        "ops: AssignAdd (it updates a Parameter), Defenestrate, ",
        "Dropout (it draws random numbers)",
        "Frobnicate",
        'types: string (input "z")',
        "attributes: Exp.base, Softmax.axis",
        "Transpose (its perm must be a constant)",
        'input "any" (it must declare its rank',
    ):
        assert part in message


def test_a_model_may_take_complex_numbers(opserve_client):
    nodes = [
        constant("two", 2.0),
        call("w", "Mul", "z", "two", element_type=COMPLEX64),
        call("y", "Abs", "w"),
    ]
    main = graph("main", {"z": tensor_type([2], COMPLEX64)}, nodes, "y")
    network = opserve_client.load_mindir(model(main, Mul={}, Abs={}))
    assert_array_equal(network(np.complex64([1j, 3 + 4j])).numpy(), [2, 10])


@pytest.mark.parametrize("is_training", [False, True])
def test_batch_norm_loads_only_for_inference(opserve_client, is_training):
    nodes = [call("y", "BatchNorm", "x", "w", "w", "w", "w")]
    main = graph("main", {"x": tensor_type([1, 2])}, nodes, "y", [parameter("w", [2], elements(W))])
    file = model(main, BatchNorm={"is_training": is_training, "epsilon": 0.5})
    if is_training:
        assert "BatchNorm (it updates a Parameter)" in refusal(opserve_client, file)
    else:
        y = opserve_client.load_mindir(file)(np.zeros((1, 2), np.float32))
        assert_allclose(y.numpy(), [W - W * W / np.sqrt(W + 0.5)], rtol=1e-6)


def test_an_attribute_that_is_no_constant_is_refused_beside_computed_sizes(opserve_client):
    main = graph("main", X, [call("y", "Conv2DTranspose", "x", "x", "x")], "y")
    file = model(main, Conv2DTranspose={"stride": None})
    assert "its stride must be a constant" in refusal(opserve_client, file)


def test_recursion_is_refused(opserve_client):
    nodes = [call("inner", "f", "x"), call("y", "Neg", "inner")]
    file = model(graph("main", X, [call("y", "f", "x")], "y"), graph("f", X, nodes, "y"), Neg={})
    assert "operands: recursion" in refusal(opserve_client, file)


def test_a_loop_with_no_way_out_is_refused(opserve_client):
    again = [call("y", "f", "x")]
    file = model(graph("main", X, again, "y"), graph("f", X, again, "y"))
    assert "while (it never ends)" in refusal(opserve_client, file)


def test_loops_in_a_row_do_not_nest(opserve_client):
    """Each doubles x while it is below its own limit. Subgraphs may nest only 16 deep."""
    count, scalar = 30, {"x": tensor_type([])}
    graphs = [graph("main", scalar, [call("y", "test0", "x")], "y")]
    for i in range(count):
        test = [
            constant(f"limit{i}", np.array(4.0 ** (i + 1), np.float32)),
            call("is_below", "Less", "x", f"limit{i}", element_type=BOOL),
            call("next", "Switch", "is_below", f"body{i}", f"test{i + 1}"),
            call("y", "next", "x"),
        ]
        body = [call("twice", "Add", "x", "x"), call("y", f"test{i}", "twice")]
        graphs += [graph(f"test{i}", scalar, test, "y"), graph(f"body{i}", scalar, body, "y")]
    last = graph(f"test{count}", scalar, [], "x")
    network = opserve_client.load_mindir(model(*graphs, last, Less={}, Switch={}, Add={}))
    assert network(np.float32(1)).numpy() == 4.0**count


def doubling_calls(levels):
    calls = [[call("a", f"f{i + 1}", "x"), call("y", f"f{i + 1}", "a")] for i in range(levels)]
    graphs = [graph(f"f{i}", X, nodes, "y") for i, nodes in enumerate(calls)]
    # A long name makes each call count for much, which keeps the test short.
    return model(*graphs, graph(f"f{levels}", {"x" * 99999: X["x"]}, [], "x" * 99999))


def nested_calls(levels):
    graphs = [graph(f"f{i}", X, [call("y", f"f{i + 1}", "x")], "y") for i in range(levels)]
    return model(*graphs, graph(f"f{levels}", X, [], "x"))


def nested_tuples(levels, width):
    nodes = [call(f"t{i + 1}", "MakeTuple", *[f"t{i}"] * width) for i in range(levels)]
    return model(graph("main", {"t0": X["x"]}, nodes, f"t{levels}"), MakeTuple={})


@pytest.mark.parametrize(
    ("file", "limit"),
    [
        (doubling_calls(60), "256 MiB"),
        (nested_tuples(30, 4), "256 MiB"),
        (nested_calls(1000), "400"),
        (nested_tuples(1000, 1), "32"),
    ],
    ids=["doubling calls", "growing tuples", "nested calls", "nested tuples"],
)
def test_a_small_file_cannot_expand_without_bound(opserve_client, file, limit):
    message = refusal(opserve_client, file)
    assert message.startswith("LIMIT_EXCEEDED") and f"fixed limit of {limit}" in message


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (bytes.fromhex("d85e3a7f") + LENET, "it is encrypted"),
        ((EXPORTS / "2.0.0/lenet.ckpt").read_bytes(), "not a MindIR model"),
        (model(graph("main", X, [], "x"), release="1.10.1"), 'from MindSpore "1.10.1"'),
        (model(graph("main", X, [], "x")) + field(10, 0), "big-endian"),
        (model(graph("main", X, [], "y")), 'nothing defines "y"'),
        (plus(parameter("w", [2])), 'parameter "w": the model does not hold its values'),
        (plus(parameter("w", [1 << 40], elements(W))), "needs 4398046511104 bytes, got 8"),
        (plus(parameter("w", [2], external_data("", 1 << 63, 8))), "is cut off"),
        (plus(parameter("w", [2], external_data("../w", 0, 8))), "outside the model's folder"),
        (plus(parameter("w", [2], external_data("w", 0, 8))), '"w" was not sent'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named_for_what_it_is(opserve_client, file, cause):
    message = refusal(opserve_client, file)
    assert message.startswith("INVALID_FILE") and cause in message


def test_a_file_that_is_cut_off_anywhere_is_refused(opserve_client):
    nodes = [call("a", "Add", "x", "w"), call("y", "f", "a")]
    main = graph("main", X, nodes, "y", [parameter("w", [2], elements(W))])
    file = model(main, graph("f", X, [call("y", "Neg", "x")], "y"), Add={}, Neg={})
    assert_array_equal(opserve_client.load_mindir(file)(W).numpy(), -2 * W)
    for size in range(1, len(file)):
        assert "cut off" in refusal(opserve_client, file[:size])


def test_large_weights_and_constants_are_read_from_their_places(opserve_client):
    w, c = np.random.default_rng(0).standard_normal((2, 5000)).astype(np.float32)
    nodes = [constant("c", c), call("y", "Sub", "w", "c")]
    main = graph("main", {}, nodes, "y", [parameter("w", w.shape, elements(w))])
    assert_array_equal(opserve_client.load_mindir(model(main, Sub={}))().numpy(), w - c)
