"""Plugins' kernels with several outputs, for new ops and for built-in ones."""

import numpy as np
import opserve
import pytest
from numpy.testing import assert_array_equal
from opserve import ops

from tests.support.server import serve

PLUGINS = ["kernels/plugin/examples/min_max.so", "tests/kernels/plugin/several_outputs.so"]
X = np.random.default_rng(0).standard_normal((3, 4, 5)).astype(np.float32)
VECTOR = np.float32([2, 9, 4, 7, 1, 3, 8, 5])


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    flags = [f"--plugin={plugin}" for plugin in PLUGINS]
    log_file = tmp_path_factory.mktemp("server") / "log"
    with (
        serve(*flags, log_file=log_file) as server,
        opserve.Client(server.grpc, backend="cpu") as client,
    ):
        yield client


def assert_equal(tensors, arrays):
    for tensor, array in zip(tensors, arrays, strict=True):
        assert_array_equal(tensor.numpy(), array, strict=True)


def plugin_steps(client, function, x):
    steps = client.trace(function, x).explain(x).steps
    return [(step.kernel, step.output) for step in steps if step.kernel.startswith("plugin")]


def top_three(x):
    return ops.onnx.TopK(x, np.array([3]))


def test_a_new_op_gives_all_its_outputs(client):
    assert_equal(client.ops.MinMax(X), [X.min(-1), X.max(-1)])
    with pytest.raises(opserve.Error, match="x needs a last axis"):
        client.ops.MinMax(np.float32(1))


@pytest.mark.parametrize("precision", ["strict", "force_fp16"])
def test_a_network_may_read_any_of_them(client, precision):
    def spread(x):
        low, high = ops.MinMax(x)
        return {"spread": high - low, "only_high": ops.MinMax(-x)[1]}

    x = np.round(X * 10)
    outputs = client.trace(spread, x).run(x, precision=precision).outputs
    assert_array_equal(outputs["spread"], np.ptp(x, -1), strict=True)
    assert_array_equal(outputs["only_high"], -x.min(-1), strict=True)


@pytest.mark.parametrize("at", [0, 3, 8])
def test_some_outputs_may_be_empty(client, at):
    assert_equal(client.ops.Cut(VECTOR, at=at), [VECTOR[:at], VECTOR[at:]])
    rows = np.stack([VECTOR, -VECTOR])
    mapped = opserve.vmap(lambda x: ops.Cut(x, at=at))
    assert_equal(mapped(client.tensor(rows)), [rows[:, :at], rows[:, at:]])


def test_vmap_stacks_each_output(client):
    assert_equal(opserve.vmap(ops.MinMax, 1)(client.tensor(X)), [X.min(-1).T, X.max(-1).T])
    order = np.argsort(-X[0])[:, :3]
    assert_equal(
        opserve.vmap(top_three)(client.tensor(X[0])), [np.take_along_axis(X[0], order, 1), order]
    )


def test_a_kernel_replaces_a_built_in_op_unless_it_declines(client):
    assert_equal(top_three(client.tensor(VECTOR)), [np.float32([9, 8, 7]), np.array([1, 6, 3])])
    assert plugin_steps(client, top_three, VECTOR) == [
        ("plugin several: sort", "float32[3], int64[3]")
    ]
    assert plugin_steps(client, top_three, X) == []


def test_a_replaced_op_keeps_its_gradient_and_a_new_one_has_none(client):
    x = client.tensor(VECTOR)
    gradient = ops.Vjp(x, np.array([3]), np.float32([1, 2, 3]), op="onnx.TopK", output_count=1)
    assert_array_equal(np.asarray(gradient).ravel(), [0, 1, 0, 3, 0, 0, 2, 0])
    with pytest.raises(opserve.Error, match="MinMax is a plugin's kernel, which has no gradient"):
        ops.Vjp(x, np.float32(1), op="MinMax", output_count=1)


def test_a_kernel_of_one_output_never_gets_two(client):
    image = X[None]
    for count, steps in (1, [("plugin several: copy", "float32[1,3,4,5]")]), (2, []):

        def pool(x, count=count):
            return ops.onnx.MaxPool(x, kernel_shape=[1, 1], output_count=count)

        assert plugin_steps(client, pool, image) == steps
    assert_equal(pool(client.tensor(image)), [image, np.arange(image.size).reshape(image.shape)])


@pytest.mark.parametrize(("count", "steps"), [(2, 1), (4, 0)])
def test_max_outputs_limits_the_calls_that_a_kernel_gets(client, count, steps):
    def split(x):
        return ops.onnx.Split(x, num_outputs=count)

    assert_equal(split(client.tensor(VECTOR)), np.split(VECTOR, count))
    assert len(plugin_steps(client, split, VECTOR)) == steps


def test_compare_finds_a_fault_in_the_second_output(client):
    network = client.trace(top_three, VECTOR)
    assert network.compare(VECTOR)
    comparison = network.compare(np.float32([2, 9, 4, 9, 1, 3, 8, 5]))
    assert comparison.diverged and comparison.first_divergence == comparison.nodes[1].output


def test_a_write_past_the_second_output_fails_the_request(client):
    with pytest.raises(opserve.Error, match="it wrote outside its output"):
        client.ops.Overrun(VECTOR)
