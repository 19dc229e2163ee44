"""What each kind of model must meet. A check yields verdicts, each with a report."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import onnx

from . import agreement, detectors, parts
from .agreement import TOLERANCE, Failure
from .catalog import Variant
from .runtimes import Arrays, Peer, Server

QUANTIZED_SHARE = 0.25  # Of what quantisation itself changes.
# One value that rounds the other way upsets many after it, so on some inputs ONNX Runtime's own
# optimised run is beyond that share too.
LEAST_RUNS_WITHIN = 0.75

Verdicts = Iterator[tuple[bool, str]]


def only(outputs: Arrays) -> np.ndarray:
    (y,) = outputs.values()
    return y


def check_informative(want: Arrays) -> None:
    """The first axis of the first output is the batch."""
    y = next(iter(want.values()))
    if len(y) > 1 and np.abs(y[0] - y[1]).max() < 100 * TOLERANCE * np.abs(y).max():
        raise Failure("the output hardly depends on the input, so agreement would prove nothing")


def floats(server: Server, variant: Variant) -> Verdicts:
    network, peer = server.load(variant.path), Peer(variant.path)
    for inputs in variant.runs:
        want = peer.run(inputs)
        check_informative(want)
        error = agreement.worst_error(network.run(inputs).outputs, want)
        yield error <= TOLERANCE, f"{error:.1e}"


def detections(server: Server, variant: Variant) -> Verdicts:
    network, peer = server.load(variant.path), Peer(variant.path)
    for inputs in variant.runs:
        want = peer.run(inputs)
        count, is_blank = len(want["scores"]), np.ptp(inputs["x"]) == 0
        if count > 0 if is_blank else count < detectors.LEAST_BOXES:
            raise Failure(f"the calibration failed: ONNX Runtime finds {count} boxes")
        error = agreement.detection_error(network.run(inputs).outputs, want)
        yield error <= TOLERANCE, f"{count} boxes, {error:.1e}"


def output_step(graph: onnx.GraphProto) -> float:
    """The scale of the output, or 0 if that was never an integer."""
    (last,) = (node for node in graph.node if graph.output[0].name in node.output)
    if last.op_type != "DequantizeLinear":
        return 0
    (scale,) = (x for x in graph.initializer if x.name == last.input[1])
    return float(onnx.numpy_helper.to_array(scale).max())


def quantized(server: Server, variant: Variant) -> Verdicts:
    assert variant.float_model
    network, step = server.load(variant.path), output_step(onnx.load(variant.path).graph)
    peer, optimized = Peer(variant.path, optimize=False), Peer(variant.path)
    float_peer = Peer(variant.float_model)
    errors, losses = [], []
    for inputs in variant.runs:
        got, want = network.run(inputs).outputs, peer.run(inputs)
        agreement.check_types(got, want)
        check_informative(want)
        *differences, loss = (
            np.abs(only(outputs) - only(want)).max()
            for outputs in (got, optimized.run(inputs), float_peer.run(inputs))
        )
        errors.append(differences)
        losses.append([loss])
    shares = np.divide(errors, losses)
    # Two neighbouring steps are a step apart only up to their own rounding.
    within = (shares <= QUANTIZED_SHARE) | np.less(errors, 1.5 * step)
    (ours, peers), (worst, peers_worst) = within.sum(0), shares.max(0)
    report = f"{ours} of {len(errors)} runs within (peer {peers})"
    report += f", at worst {worst:.2f} of quantisation's error (peer {peers_worst:.2f})"
    yield ours >= LEAST_RUNS_WITHIN * len(errors) and worst < 1, report


def integer_ops(server: Server, variant: Variant) -> Verdicts:
    """On ONNX Runtime's inputs each is exact, and what lies between them agrees as floats do."""
    model = onnx.load(variant.path)
    nodes = parts.integer_nodes(model.graph)
    if not nodes:
        raise Failure("the model has no integer op")
    cuts = parts.computed_inputs(model.graph, nodes)
    exact = [name for node in nodes for name in node.output]
    error = 0.0
    for got, want in parts.run_in_parts(server, model, variant.runs, cuts, exact):
        error = max(error, agreement.worst_error(got, want))
        for name in exact:
            if count := np.count_nonzero(got[name] != want[name]):
                raise Failure(f"{name}: {count} of {want[name].size} elements differ")
    yield error <= TOLERANCE, f"{len(nodes)} ops exact, {error:.1e}"


def sensitive_whole(server: Server, variant: Variant) -> Verdicts:
    assert variant.sensitivity
    distance, bound = variant.sensitivity.distance, variant.sensitivity.bound
    network = server.load(variant.path)
    peer, optimized = Peer(variant.path, optimize=False), Peer(variant.path)
    for inputs in variant.runs:
        got, want = network.run(inputs).outputs, peer.run(inputs)
        agreement.check_types(got, want)
        error, own = (distance(only(x), only(want)) for x in (got, optimized.run(inputs)))
        if distance(only(want)[..., ::-1], only(want)) <= bound:
            raise Failure(f"the sound played backwards would be within the bound of {bound:.1e}")
        yield error <= bound, f"{error:.1e} of {bound:g} allowed (peer {own:.1e})"


def sensitive_parts(server: Server, variant: Variant) -> Verdicts:
    assert variant.sensitivity
    model, cuts = onnx.load(variant.path), variant.sensitivity.cuts
    for got, want in parts.run_in_parts(server, model, variant.runs, cuts):
        error = agreement.worst_error(got, want)
        yield error <= TOLERANCE, f"{error:.1e}"


def checks_of(name: str, variant: Variant) -> dict[str, Callable[[Server, Variant], Verdicts]]:
    if variant.float_model:
        return {"whole": quantized, "parts": integer_ops}
    if variant.sensitivity:
        return {"whole": sensitive_whole, "parts": sensitive_parts}
    return {"whole": detections if name in detectors.DETECTORS else floats}
