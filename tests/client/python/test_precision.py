"""The mixed precisions, and tuning among them. NumPy gives the values."""

import json

import numpy as np
import pytest
from tests.support.models import model_bytes, node

from opserve import InvalidArgumentError, ops

onnx = ops.onnx
RANDOM = np.random.default_rng(0)


def draw(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def error_of(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def to_bfloat16(x):
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


ROUNDINGS = {"bf16": to_bfloat16, "fp16": lambda x: x.astype(np.float16).astype(np.float32)}


@pytest.mark.parametrize("precision", ROUNDINGS)
def test_only_the_operands_of_products_are_rounded(client, precision):
    x, w, rounded = draw(5, 1100), draw(1100, 1100), ROUNDINGS[precision]
    network = client.trace(lambda x: onnx.MatMul(x, w) * np.float32(1e6), x)
    strict, want = x @ w * 1e6, rounded(x) @ rounded(w) * 1e6

    (on_reference,) = network.run(x, precision=precision, backend="reference").outputs.values()
    (on_cpu,) = network.run(x, precision=precision, backend="cpu").outputs.values()

    assert on_reference.dtype == on_cpu.dtype == np.float32
    assert error_of(on_reference, want) < 1e-5
    assert 1e-5 < error_of(on_cpu, strict) < 1.1 * error_of(want, strict)
    assert network.compare(x, precision=precision, backend="cpu")


def masked_softmax(scores, mask):
    return onnx.Softmax(scores + mask * np.finfo(np.float32).min)


@pytest.mark.parametrize("precision", ROUNDINGS)
def test_a_mask_keeps_its_range(client, precision):
    scores, mask = draw(2, 4), np.float32([0, 0, 1, 1])
    run = client.trace(masked_softmax, scores, mask).run(scores, mask, precision=precision)
    want = np.exp(scores) * (1 - mask)
    np.testing.assert_allclose(*run.outputs.values(), want / want.sum(1, keepdims=True), rtol=1e-5)


def test_an_overflowing_mask_fails_a_comparison_only_if_it_does_harm(client):
    def hide(scores, is_seen):
        return onnx.Softmax(scores + onnx.Where(is_seen, np.float32(0), np.finfo(np.float32).min))

    scores, is_seen = draw(2, 4), np.array([True, True, False, False])
    network = client.trace(hide, scores, is_seen)
    assert network.compare(scores, is_seen, precision="force_fp16")
    assert not network.compare(scores, np.zeros(4, bool), precision="force_fp16")


WIDTH = 512
WEIGHTS = {f"w{i}": draw(WIDTH, WIDTH) / np.float32(WIDTH**0.5) for i in range(2)}
PERCEPTRON = model_bytes(
    [
        node("MatMul", ["x", "w0"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("MatMul", ["b", "w1"], ["y"]),
    ],
    {"x": [64, WIDTH]},
    {"y": [64, WIDTH]},
    **WEIGHTS,
)


def perceptron(x):
    return np.maximum(x @ WEIGHTS["w0"], 0) @ WEIGHTS["w1"]


# Which formats win depends on the machine, so these assert only what any choice must keep.
@pytest.mark.parametrize("max_error", [0.05, 0.004])
def test_a_tuned_network_keeps_its_bound_on_new_samples(client, cli, tmp_path, max_error):
    stages = []
    tuning = client.load_onnx(PERCEPTRON).tune(
        [draw(64, WIDTH) for _ in range(8)],
        max_error,
        progress=lambda stage, *_: stages.append(stage),
    )

    report, x = tuning.report, draw(64, WIDTH)
    assert [row.output for row in report.nodes] == ["a", "y"]
    assert (report.tuning_samples, report.held_out_samples) == (6, 2)
    assert max(report.tuning_error, report.held_out_error) <= max_error
    assert {"running strict", "timing formats"} <= set(stages)
    got = tuning.network.run(x).outputs["y"]
    assert error_of(got, perceptron(x)) <= max_error
    assert tuning.network.compare(x, backend="cpu")

    tuning.network.export(tmp_path / "tuned.opserve")
    np.save(tmp_path / "x.npy", x)
    cli("run", "tuned.opserve", "--input", "x.npy", "--output-dir", ".", cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), got)


def test_it_stays_strict_if_nothing_else_fits(client):
    network, x = client.load_onnx(PERCEPTRON), draw(64, WIDTH)
    tuning = network.tune([x, draw(64, WIDTH)], 1e-9)
    np.testing.assert_array_equal(tuning.network.run(x).outputs["y"], network.run(x).outputs["y"])


@pytest.mark.parametrize(
    ("samples", "max_error", "cause"),
    [
        ([], 0.05, "sample"),
        ([draw(64, WIDTH)], -1, "max_error"),
        ([draw(64, WIDTH)], np.nan, "max_error"),
        ([draw(64, WIDTH), draw(64, 3)], 0.05, "sample 1"),
        ([np.full((64, WIDTH), np.nan, np.float32)], 0.05, "sample 0.*holds NaN"),
    ],
)
def test_a_bad_request_names_its_cause(client, samples, max_error, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        client.load_onnx(PERCEPTRON).tune(samples, max_error)


def test_too_many_samples_are_refused(client):
    network = client.load_onnx(
        model_bytes([node("Neg", ["x"], ["y"])], {"x": [1, 1]}, {"y": [1, 1]})
    )
    with pytest.raises(InvalidArgumentError, match="at most 1024 samples"):
        network.tune(draw(1025, 1), 0.05)


def test_the_bound_holds_on_a_whole_input_whose_first_axis_is_time(client):
    nodes = [node("MatMul", ["x", "w0"], ["a"]), node("Softmax", ["a"], ["y"], axis=0)]
    shape, x = ["t", 64, WIDTH], draw(8, 64, WIDTH)
    network = client.load_onnx(model_bytes(nodes, {"x": shape}, {"y": shape}, w0=WEIGHTS["w0"]))
    powers = np.exp(x @ WEIGHTS["w0"])
    assert error_of(network.tune(x, 1e-4).network(x).numpy(), powers / powers.sum(0)) <= 1e-4


def test_samples_of_zeros_set_no_scale(client):
    assert (
        not client.load_onnx(PERCEPTRON)
        .tune([np.zeros((64, WIDTH), np.float32)] * 2, 0.05)
        .report.nodes
    )


def test_the_command_cuts_up_a_batch_and_writes_a_network_that_runs(client, cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(PERCEPTRON)
    x = draw(64, WIDTH)
    np.save(tmp_path / "batch.npy", draw(4 * 64, WIDTH))
    np.save(tmp_path / "x.npy", x)

    def run(*arguments):
        return cli(*arguments, "--server", client.address, cwd=tmp_path)

    tune = "tune", "model.onnx", "--input", "x=batch.npy", "--max-error", "0.05"
    report = json.loads(run(*tune, "--output", "tuned.opserve", "--json").stdout)
    assert (report["tuning_samples"], report["held_out_samples"]) == (3, 1)
    assert run("run", "tuned.opserve", "--input", "x=x.npy", "--output-dir", ".").returncode == 0
    assert error_of(np.load(tmp_path / "y.npy"), perceptron(x)) <= 0.05

    refused = run(*tune, "--output", "tuned.onnx")
    assert refused.returncode == 2 and "must end in .opserve" in refused.stderr
