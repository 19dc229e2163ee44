"""Shapes, orders and settings that Triton's ONNX Runtime back end gives, as its source has them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opserve
import pytest

from tests.server.models.calls import failure, infer, request
from tests.support.models import model_bytes, node, plus


def declare(role, name, dims, more=""):
    return f'{role} {{ name: "{name}" data_type: TYPE_FP32 dims: {dims} {more} }}\n'


def negation(x, y):
    return model_bytes([node("Neg", ["x"], ["y"])], {"x": x}, {"y": y})


def config_of(server):
    return server.rest("/v2/models/m/config").json()


@pytest.mark.parametrize("asked", [[], ["start_logits", "end_logits", "Z"]])
def test_outputs_are_sorted_by_name(serve_model, asked):
    ops = {"start_logits": "Neg", "end_logits": "Abs", "Z": "Sign"}
    nodes = [node(op, ["x"], [name]) for name, op in ops.items()]
    server = serve_model(None, model_bytes(nodes, {"x": [1]}, dict.fromkeys(ops, [1])))
    body = request(x=[3]) | {"outputs": [{"name": name} for name in asked]}
    outputs = server.rest("/v2/models/m/infer", body).json()["outputs"]
    assert [(y["name"], *y["data"]) for y in outputs] == [
        ("Z", 1),
        ("end_logits", 3),
        ("start_logits", -3),
    ]


@pytest.mark.parametrize(
    ("config", "batches"),
    [
        ("max_batch_size: 8", True),
        ("max_batch_size: 8 " + declare("input", "x", [-1]), True),
        ("max_batch_size: 8 " + declare("output", "y", [-1]), True),
        ("max_batch_size: 8 " + declare("input", "x", [-1]) + declare("output", "y", [-1]), False),
        ("max_batch_size: 1", False),
    ],
)
def test_an_incomplete_configuration_gets_dynamic_batching(serve_model, config, batches):
    assert ("dynamic_batching" in config_of(serve_model(config, plus(1)))) == batches


@pytest.mark.parametrize(("size", "shape"), [(0, [-1]), (1, [-1, 1]), (16, [-1, 1])])
def test_the_default_batch_size_decides_the_shapes(serve_model, size, shape):
    flag = f"--backend-config=onnxruntime,default-max-batch-size={size}"
    server = serve_model(None, negation(["n"], ["n"]), flag)
    assert config_of(server)["max_batch_size"] == size
    assert ("dynamic_batching" in config_of(server)) == (size > 1)
    metadata = server.rest("/v2/models/m").json()
    assert metadata["inputs"][0]["shape"] == metadata["outputs"][0]["shape"] == shape
    x = np.reshape([2], [1] * len(shape))
    assert infer(server, x=x) == {"y": (-x).tolist()}


def test_without_auto_completion_a_configuration_must_be_whole(serve_model):
    flag = "--disable-auto-complete-config"
    assert flag in failure(serve_model(None, plus(1), flag))
    whole = declare("input", "x", [-1, -1]) + declare("output", "y", [-1, -1])
    assert infer(serve_model(whole, plus(1), flag), x=[[1]]) == {"y": [[2]]}


@pytest.mark.parametrize(
    ("declared", "dims"), [([], None), ([], [1]), ([], [1, 1]), (None, [1]), (None, [1, 1])]
)
def test_a_scalar_has_sizes_of_one(serve_model, declared, dims):
    # Unsqueeze shows that the model gets a scalar.
    nodes = [node("Neg", ["x"], ["y"]), node("Unsqueeze", ["x", "axes"], ["z"])]
    model = model_bytes(nodes, {"x": declared}, {"y": declared, "z": [1]}, axes=np.array([0]))
    config = dims and declare("input", "x", dims) + declare("output", "y", dims) + declare(
        "output", "z", [1]
    )
    x = np.full(dims or [1], 2)
    assert infer(serve_model(config, model), x=x) == {"y": (-x).tolist(), "z": [2]}


def test_a_model_that_batches_takes_a_scalar_once_for_each_row(serve_model):
    shapes = {"gain": [], "x": ["n", 1]}
    model = model_bytes([node("Mul", ["x", "gain"], ["y"])], shapes, {"y": ["n", 1]})
    sample = "value { data_type: TYPE_FP32 dims: 1 random_data: true }"
    config = f"""max_batch_size: 4 {declare("input", "gain", [1])}
        dynamic_batching {{ preferred_batch_size: 4 max_queue_delay_microseconds: 3600000000 }}
        model_warmup {{ batch_size: 2
          inputs [{{ key: "gain" {sample} }}, {{ key: "x" {sample} }}] }}"""
    server, x = serve_model(config, model), [[1], [2]]
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda gain: infer(server, gain=[[gain]] * 2, x=x), [3, 5])
        assert list(replies) == [{"y": [[3], [6]]}, {"y": [[5], [10]]}]
    reply = server.rest("/v2/models/m/infer", request(gain=[[3], [5]], x=x))
    assert reply.status == 400 and "the same value" in reply.json()["error"]


@pytest.mark.parametrize(
    ("dims", "reshape", "shape"),
    [([1], "", [1]), ([1, 1], "", [1, 1]), ([1], "reshape { shape: [] }", [1, 1])],
)
def test_a_model_that_batches_gives_each_request_its_scalar(serve_model, dims, reshape, shape):
    nodes = [node("ReduceSum", ["x"], ["y"], keepdims=0)]
    config = f"""max_batch_size: 4 {declare("input", "x", [1])}
        {declare("output", "y", dims, reshape)}
        dynamic_batching {{ preferred_batch_size: 4 max_queue_delay_microseconds: 3600000000 }}"""
    server = serve_model(config, model_bytes(nodes, {"x": ["n", 1]}, {"y": []}))
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda x: infer(server, x=x)["y"], [[[1], [2]], [[3], [4]]])
        assert list(replies) == [np.full(shape, total).tolist() for total in (3, 7)]


def test_a_scalar_has_no_other_size(serve_model):
    assert "the model has float32[]" in failure(
        serve_model(declare("input", "x", [2]), negation([], []))
    )


@pytest.mark.parametrize(
    "config", [declare("input", "x", [-1, 2]), "max_batch_size: 4 " + declare("input", "x", [2])]
)
def test_an_input_of_no_rank_takes_the_configurations(serve_model, config):
    assert infer(serve_model(config, negation(None, None)), x=[[1, 2]]) == {"y": [[-1, -2]]}


def test_an_output_of_no_rank_keeps_its_shape(serve_model):
    config = declare("input", "x", [2, 1]) + declare("output", "y", [1])
    assert infer(serve_model(config, negation([2, 1], None)), x=[[1], [2]]) == {"y": [[-1], [-2]]}


def scaled():
    """x * gain + bias, of which the last two are initializers and inputs."""
    nodes = [node("Mul", ["x", "gain"], ["t"]), node("Add", ["t", "bias"], ["y"])]
    values = {"gain": np.float32(2), "bias": np.float32([10, 20])}
    return model_bytes(nodes, {"bias": [2], "x": ["n", 2], "gain": []}, {"y": ["n", 2]}, **values)


OPTIONAL = declare("input", "bias", [2], "optional: true") + declare(
    "input", "gain", [1], "optional: true"
)


def test_a_caller_may_override_an_optional_initializer(serve_model):
    server = serve_model(OPTIONAL + declare("input", "x", [-1, 2]), scaled())
    assert infer(server, x=[[1, 2]], gain=[3]) == {"y": [[13, 26]]}
    assert infer(server, bias=[0, 1], x=[[1, 2]]) == {"y": [[2, 5]]}
    assert infer(server, gain=[0], bias=[0, 1], x=[[1, 2]]) == {"y": [[0, 1]]}
    assert infer(server, x=[[1, 2]]) == {"y": [[12, 24]]}
    assert '"x" is missing' in server.rest("/v2/models/m/infer", request(gain=[3])).json()["error"]
    with opserve.Client(server.grpc) as client:
        assert client.open_model("m")([[1, 2]]).numpy().tolist() == [[12, 24]]


def test_an_optional_initializer_rules_batching_out(serve_model):
    assert "optional initializer" in failure(serve_model("max_batch_size: 4 " + OPTIONAL, scaled()))


def test_an_empty_label_gets_no_colon(serve_model, repository):
    (repository / "m").mkdir()
    (repository / "m" / "labels").write_text("cat\n\ndog\n")
    server = serve_model(
        declare("output", "y", [3], 'label_filename: "labels"'), negation([3], [3])
    )
    body = request(x=[-1, -2, -3]) | {
        "outputs": [{"name": "y", "parameters": {"classification": 3}}]
    }
    (y,) = server.rest("/v2/models/m/infer", body).json()["outputs"]
    assert y["data"] == ["3.000000:2:dog", "2.000000:1", "1.000000:0:cat"]


def test_a_missing_version_is_left_out_with_a_warning(serve_model):
    server = serve_model("version_policy { specific { versions: [1, 5] } }", plus(1))
    assert server.rest("/v2/models/m").json()["versions"] == ["1"]
    assert 'model "m": version_policy asks for [1, 5], but its versions are [1]' in server.log()
