"""The interpreter that records the ops that a function runs on example inputs, as a network."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from opserve import messages
from opserve._base_client import BaseClient
from opserve._interpreter import (
    Interpreter,
    Operand,
    Operation,
    Results,
    Value,
    apply,
    as_value,
    check_client,
)
from opserve._network import Network, create
from opserve._ops import OpCall
from opserve._session import Resident
from opserve._structure import leaves, map_leaves
from opserve._tensor import Tensor, as_tensor
from opserve._values import Shape
from opserve.errors import invalid

Dynamic = bool | Mapping[str, int | Sequence[int]]

_AS_PARAMETER = "be a parameter of a traced network"
_SHAPE_READERS = ("onnx.Shape", "onnx.Size")
# The input whose length decides the result's rank.
_RANK_INPUTS = {
    "onnx.ConstantOfShape": 0,
    "onnx.Expand": 1,
    "onnx.Reshape": 1,
    "onnx.Squeeze": 1,
    "onnx.Unsqueeze": 1,
}


class Varies(NamedTuple):
    """What other inputs than the examples could change about a value."""

    values: bool
    shape: bool
    rank: bool = False


class Traced(Value):
    """A value of the network that is being traced, with what it is for the examples."""

    interpreter: Trace

    def __init__(self, trace: Trace, example: Value, name: str, varies: Varies) -> None:
        super().__init__(trace, example.client, example.dtype, example.shape)
        self.example = example
        self.name = name
        self.varies = varies

    def resident(self, action: str) -> Resident:
        raise invalid(f"a tensor that stands for a traced value cannot {action}")

    def current(self) -> Value:
        return self if self.interpreter.is_running else self.example

    def static_rank(self) -> int:
        if self.varies.rank:
            raise invalid(
                "this rank depends on a dynamic size or on data, and the network would keep the "
                "example's; give Squeeze its axes, or reshape to a fixed rank"
            )
        return len(self.shape)

    def static_shape(self) -> Shape:
        if self.varies.shape:
            raise invalid(
                "this shape depends on a dynamic size or on data, and the network would keep the "
                "example's; reshape with -1, or compute with onnx.Shape"
            )
        return self.shape


class Trace(Interpreter):
    """An op with no traced input never comes here, so its result is a constant."""

    accepts_mapped_operations = False  # A network's nodes cannot be mapped one by one.

    def __init__(self, client: BaseClient) -> None:
        super().__init__()
        self.is_running = True
        self.network = messages.Network()
        self.sources: dict[str, str] = {}
        self._client = client
        # Holding them keeps the parameters on the server until the network has them.
        self._parameters: dict[Resident, str] = {}

    def add_input(self, name: str, example: Value, dynamic_axes: Sequence[int]) -> Traced:
        example.resident("be an example")
        shape = list(example.shape)
        for axis in dynamic_axes:
            if not -len(shape) <= axis < len(shape):
                raise invalid(
                    f"dynamic: the input {name!r} of rank {len(shape)} has no axis {axis}"
                )
            shape[axis] = -1
        self.network.inputs.add(name=name, dtype=example.dtype, shape=shape)
        return Traced(self, example, name, Varies(values=True, shape=-1 in shape))

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        if not isinstance(operation, OpCall):
            raise invalid(
                "a trace cannot hold another network; call the function that it came from"
            )
        inputs = [as_value(self._client, x) for x in operands]
        for x in inputs:
            if x.interpreter is not self:
                x.resident(_AS_PARAMETER)
        examples, stats = apply(
            operation, [x.example if isinstance(x, Traced) else x for x in inputs]
        )

        op = operation.request
        stem = f"{op.op.rpartition('.')[2]}.{len(self.network.nodes)}"
        names = [stem] if len(examples) == 1 else [f"{stem}.{i}" for i in range(len(examples))]
        self.network.nodes.add(
            op=op.op, attrs=op.attrs, inputs=[self._name_of(x) for x in inputs], outputs=names
        )
        self.sources |= dict.fromkeys(names, _calling_line())
        varies = _varies(op.op, inputs, stats.shape_inputs)
        outputs = [Traced(self, y, name, varies) for y, name in zip(examples, names, strict=True)]
        return Results(outputs, stats)

    def add_outputs(self, results: Any) -> Any:
        """Gives the structure of `results`, with the outputs' names in place of the tensors."""
        if not leaves(results) or not all(isinstance(y, Tensor) for y in leaves(results)):
            raise invalid(f"a traced function must return one or more tensors, got {results!r}")
        check_client(self._client, [y._value for y in leaves(results)])
        names = map_leaves(lambda y: self._name_of(y._value), results)
        if isinstance(names, dict):
            # An output whose key is already a value's name keeps its own.
            taken = {
                *self.sources,
                *self._parameters.values(),
                *(x.name for x in self.network.inputs),
            }
            for key, name in names.items():
                if isinstance(key, str) and isinstance(name, str) and key not in taken:
                    self.network.nodes.add(op="Identity", inputs=[name], outputs=[key])
                    names[key] = key
        self.network.outputs.extend(dict.fromkeys(leaves(names)))
        return names

    def finish(self) -> None:
        """A tensor that outlives the trace is just the example's value, and holds no parameter."""
        self.is_running = False
        self._parameters.clear()

    def _name_of(self, value: Value) -> str:
        if isinstance(value, Traced) and value.interpreter is self:
            return value.name
        resident = value.resident(_AS_PARAMETER)
        if resident not in self._parameters:
            name = self._parameters[resident] = f"parameter.{len(self._parameters)}"
            self.network.parameters.add(name=name, id=resident.id)
        return self._parameters[resident]


def _varies(op: str, inputs: Sequence[Value], shape_inputs: Sequence[int]) -> Varies:
    """Of an op's results. `shape_inputs` are the inputs whose values may have decided a shape."""
    traced = {i: x.varies for i, x in enumerate(inputs) if isinstance(x, Traced)}
    shape = any(x.shape or (x.values and i in shape_inputs) for i, x in traced.items())
    # Reshape's rank does not follow that of its data.
    rank = not op.endswith("Reshape") and any(x.rank for x in traced.values())
    if op in _SHAPE_READERS:
        return Varies(values=shape, shape=rank)
    if op in _RANK_INPUTS:
        # With no axes, Squeeze goes by the sizes of its data.
        decider = traced.get(min(_RANK_INPUTS[op], len(inputs) - 1))
        rank |= decider is not None and decider.shape
    return Varies(shape or any(x.values for x in traced.values()), shape, rank)


def trace(
    client: BaseClient, function: Callable[..., Any], examples: Sequence[Any], dynamic: Dynamic
) -> Network:
    names = _input_names(function, examples)
    if isinstance(dynamic, Mapping) and (unknown := dynamic.keys() - names):
        raise invalid(f"dynamic: there is no input {min(unknown)!r}; the inputs are {names}")
    recording = Trace(client)
    try:
        inputs = []
        for name, example in zip(names, examples, strict=True):
            value = as_tensor(client, example)._value
            axes = _axes(dynamic, name, len(value.shape))
            inputs.append(Tensor(recording.add_input(name, value, axes)))
        structure = recording.add_outputs(function(*inputs))
        return Network(
            client, create(client._call(), recording.network), structure, recording.sources
        )
    finally:
        recording.finish()


def _axes(dynamic: Dynamic, name: str, rank: int) -> Sequence[int]:
    if not isinstance(dynamic, Mapping):
        return range(rank if dynamic else 0)
    axes = dynamic.get(name, ())
    return axes if isinstance(axes, Sequence) else [axes]


def _input_names(function: Callable[..., Any], examples: Sequence[Any]) -> list[str]:
    signature = inspect.signature(function)
    names: list[str] = []
    for name, value in signature.bind(*examples).arguments.items():
        is_many = signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
        names += [f"{name}_{i}" for i in range(len(value))] if is_many else [name]
    return names


def _calling_line() -> str:
    """The innermost one outside this package."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
