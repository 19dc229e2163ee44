"""Runs a model in parts, each from ONNX Runtime's values, so that no error crosses a cut."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import onnx

from .runtimes import Arrays, Peer, Server

INTEGER_OPS = ("Quantize", "Dequantize", "Integer", "QLinear", "QGemm")  # Parts of their names.


def integer_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for node in graph.node if any(part in node.op_type for part in INTEGER_OPS)]


def computed_inputs(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> list[str]:
    computed = {name for node in graph.node for name in node.output}
    return sorted(computed & {name for node in nodes for name in node.input})


def run_in_parts(
    server: Server,
    model: onnx.ModelProto,
    runs: Sequence[Arrays],
    cuts: Sequence[str],
    watched: Sequence[str] = (),
) -> Iterator[tuple[Arrays, Arrays]]:
    """For each run, opserve's and ONNX Runtime's outputs, `cuts` and `watched`. Edits `model`."""
    graph = model.graph
    extra = {*cuts, *watched} - {y.name for y in graph.output}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(extra))
    peer = Peer(model, optimize=False)
    wanted = [peer.run(inputs) for inputs in runs]

    given = {name: f"{name}/given" for name in cuts}
    for node in graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    for name in cuts:
        x = wanted[0][name]
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(given[name], dtype, [None] * x.ndim))
    network = server.load(model)
    for inputs, want in zip(runs, wanted, strict=True):
        yield network.run(inputs | {given[name]: want[name] for name in cuts}).outputs, want
