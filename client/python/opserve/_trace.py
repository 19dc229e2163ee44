"""The interpreter that records the ops that a function calls, as a network. It runs none."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from opserve import messages
from opserve._base_client import BaseClient, Inferred
from opserve._call import Encodable
from opserve._interpreter import (
    Concrete,
    Operand,
    Operation,
    Results,
    Transform,
    Value,
    apply,
    as_value,
    check_client,
    encodable,
)
from opserve._network import Network, NetworkCall, create
from opserve._ops import OpCall, infer
from opserve._session import Resident
from opserve._structure import leaves, map_leaves
from opserve._tensor import Tensor, as_tensor
from opserve._values import Array, Init, Shape, Type
from opserve.errors import InternalError, InvalidArgumentError, invalid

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


class TracedValueError(InvalidArgumentError):
    """The function needs to know what only a run of its network can tell."""

    def __init__(self, message: str, reason: str = "INVALID_REQUEST") -> None:
        super().__init__(message, reason)


class _Examples:
    """The values of a call's outputs for the trace's examples, computed if they are asked for."""

    def __init__(
        self, op: Operation | None, operands: Sequence[Operand], values: Sequence[Value] = ()
    ) -> None:
        self._op = op
        self._operands = operands
        self._values = values

    def values(self) -> Sequence[Value]:
        # Not by recursion, since a chain may be long. Each call drops its operands once it has run.
        wanted = [self]
        while wanted:
            last = wanted[-1]
            traced = [x.examples for x in last._operands if isinstance(x, Traced)]
            if missing := [examples for examples in traced if examples._op is not None]:
                wanted += missing
                continue
            if (op := wanted.pop()._op) is not None:
                inputs = [x.example() if isinstance(x, Traced) else x for x in last._operands]
                last._values = apply(op, inputs).values
                last._op, last._operands = None, ()
        return self._values


class Traced(Value):
    """A value of the network that is being traced. Its type is what it is for the examples."""

    interpreter: Trace
    is_recorded = True

    def __init__(
        self, trace: Trace, name: str, own: Type, varies: Varies, examples: _Examples, position: int
    ) -> None:
        super().__init__(trace, trace.client, *own)
        self.name = name
        self.varies = varies
        self.is_static = not varies.shape
        self.examples = examples
        self._position = position

    def example(self) -> Value:
        """Runs the ops that lead to it."""
        return self.examples.values()[self._position]

    def resident(self, action: str) -> Resident:
        raise TracedValueError(f"a tensor that stands for a traced value cannot {action}")

    def current(self) -> Value:
        return self if self.interpreter.is_running else self.example()

    def static_rank(self) -> int:
        if self.varies.rank:
            raise TracedValueError(
                "this rank depends on a dynamic size or on data, and the network would keep the "
                "example's; give Squeeze its axes, or reshape to a fixed rank"
            )
        return len(self.shape)

    def static_shape(self) -> Shape:
        if self.varies.shape:
            raise TracedValueError(
                "this shape depends on a dynamic size or on data, and the network would keep the "
                "example's; reshape with -1, or compute with onnx.Shape"
            )
        return self.shape


class Trace(Transform):
    """An op with no traced input never comes here, so its result is a constant."""

    def __init__(self, client: BaseClient) -> None:
        super().__init__()
        self.client = client
        self.network = messages.Network()
        self.sources: dict[str, str] = {}
        # Holding them keeps the parameters on the server until the network has them.
        self._parameters: dict[Hashable, tuple[str, Encodable]] = {}
        self._calls: list[tuple[messages.NetworkCall, Network]] = []

    def add_input(self, name: str, example: Value, dynamic_axes: Sequence[int] = ()) -> Traced:
        example = Concrete(self.client, example.resident("be an example"))
        shape = list(example.shape)
        for axis in dynamic_axes:
            if not -len(shape) <= axis < len(shape):
                raise invalid(
                    f"dynamic: the input {name!r} of rank {len(shape)} has no axis {axis}"
                )
            shape[axis] = -1
        self.network.inputs.add(name=name, dtype=example.dtype, shape=shape)
        varies = Varies(values=True, shape=-1 in shape)
        own = (example.dtype, example.shape)
        return Traced(self, name, own, varies, _Examples(None, (), [example]), 0)

    def apply(self, operation: Operation, operands: Sequence[Operand]) -> Results:
        inputs = [self._kept(x) for x in operands]
        if isinstance(operation, NetworkCall):
            return self._call(operation, inputs)
        assert isinstance(operation, OpCall)
        input_names = [self._name_of(x) for x in inputs]
        types, shape_inputs = _infer(operation, inputs)
        assert types is not None

        stem = f"{operation.base.rpartition('.')[2]}.{len(self.network.nodes)}"
        if operation.name != operation.base:
            stem = f"{operation.name}.{stem}"
        names = [stem] if len(types) == 1 else [f"{stem}.{i}" for i in range(len(types))]
        self.network.nodes.append(operation.node(input_names, names))
        self.sources |= dict.fromkeys(names, _calling_line())
        varies = [_varies(operation, inputs, shape_inputs, i) for i in range(len(types))]
        if operation.name in _SHAPE_READERS:  # Their examples need no op before them to run.
            examples = _Examples(operation, [Init("zero", inputs[0].shape, "uint8")])
        else:
            examples = _Examples(operation, inputs)
        outputs = [Traced(self, names[i], y, varies[i], examples, i) for i, y in enumerate(types)]
        return Results(outputs, None)

    def _call(self, call: NetworkCall, inputs: Sequence[Value | Array]) -> Results:
        """The server makes the called network's nodes part of this one."""
        if call.mapped:
            raise invalid(
                "a trace cannot hold a vmap of another network; map the traced network instead"
            )
        examples = _Examples(call, inputs)
        types = call.output_types(inputs)
        traced = [x.varies for x in inputs if isinstance(x, Traced)]
        shape_varies = types is None or any(x.shape for x in traced)
        varies = Varies(values=True, shape=shape_varies, rank=any(x.rank for x in traced))
        types = types or [(y.dtype, y.shape) for y in examples.values()]

        names = [f"{name}.call.{len(self._calls)}" for name in call.network.outputs]
        message = messages.NetworkCall(
            network_id=call.network._id, inputs=map(self._name_of, inputs), outputs=names
        )
        self._calls.append((message, call.network))
        self.sources |= dict.fromkeys(names, _calling_line())
        outputs = [Traced(self, names[i], y, varies, examples, i) for i, y in enumerate(types)]
        return Results(outputs, None)

    def build(self, results: Any) -> Network:
        """The network that gives `results`, which is a structure of tensors."""
        structure = self._add_outputs(results)
        call = self.client._call()
        self.network.parameters.extend(
            call.encode(x, name) for name, x in self._parameters.values()
        )
        info = create(call, self.network, [message for message, _ in self._calls])
        return Network(self.client, info, structure, self.sources)

    def _add_outputs(self, results: Any) -> Any:
        """Gives the structure of `results`, with the outputs' names in place of the tensors."""
        if not leaves(results) or not all(isinstance(y, Tensor) for y in leaves(results)):
            raise invalid(f"a traced function must return one or more tensors, got {results!r}")
        check_client(self.client, [y._value for y in leaves(results)])
        names = map_leaves(lambda y: self._name_of(y._value), results)
        if isinstance(names, dict):
            # An output whose key is already a value's name keeps its own.
            taken = {
                *self.sources,
                *(name for name, _ in self._parameters.values()),
                *(x.name for x in self.network.inputs),
            }
            for key, name in names.items():
                if isinstance(key, str) and isinstance(name, str) and key not in taken:
                    self.network.nodes.add(op="Identity", inputs=[name], outputs=[key])
                    names[key] = key
        self.network.outputs.extend(dict.fromkeys(leaves(names)))
        return names

    def finish(self) -> None:
        """A tensor that outlives the trace is just the example's value."""
        super().finish()
        self._parameters.clear()
        self._calls.clear()

    def _kept(self, x: Operand) -> Value | Array:
        """In a form that cannot change. A small array travels in the network's own message."""
        return x.copy() if isinstance(x, Array) and x.is_small else as_value(self.client, x)

    def _name_of(self, x: Value | Array) -> str:
        if isinstance(x, Traced) and x.interpreter is self:
            return x.name
        parameter = encodable(x, _AS_PARAMETER)
        if isinstance(x, Value) and x.is_recorded:
            raise invalid(f"a tensor that a gradient follows cannot {_AS_PARAMETER}")
        key = (x.dtype, x.shape, x.stored.tobytes()) if isinstance(x, Array) else parameter
        return self._parameters.setdefault(key, (f"parameter.{len(self._parameters)}", parameter))[
            0
        ]


def _infer(op: OpCall, inputs: Sequence[Operand]) -> Inferred:
    """Computes the examples of just those inputs whose values decide a shape."""
    contents: dict[int, Encodable] = {}
    while (inferred := infer(op, inputs, contents)).types is None:
        if contents.keys() >= set(inferred.shape_inputs):
            raise InternalError(f"the server cannot tell the types of {op.name}", "INTERNAL")
        for position in inferred.shape_inputs:
            x = inputs[position]
            example = x.example() if isinstance(x, Traced) else x
            contents[position] = encodable(example, "decide a shape")
    return inferred


def _varies(
    call: OpCall, inputs: Sequence[Operand], shape_inputs: Sequence[int], output: int
) -> Varies:
    """Of an op's result. `shape_inputs` are the inputs whose values may have decided a shape."""
    if call.name == "Vjp" and isinstance(wrt := call.attrs.get("wrt"), list):
        primal = inputs[int(wrt[output])]  # A gradient has its input's shape.
        own = primal.varies if isinstance(primal, Traced) else Varies(values=False, shape=False)
        return own._replace(values=True)
    op = call.base
    traced = {i: x.varies for i, x in enumerate(inputs) if isinstance(x, Traced)}
    shape = any(x.shape or (x.values and i in shape_inputs) for i, x in traced.items())
    # Reshape's rank does not follow that of its data.
    rank = not op.endswith("Reshape") and any(x.rank for x in traced.values())
    if call.name in _SHAPE_READERS:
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
    with Trace(client) as recording:
        inputs = []
        for name, example in zip(names, examples, strict=True):
            value = as_tensor(client, example)._value
            axes = _axes(dynamic, name, len(value.shape))
            inputs.append(Tensor(recording.add_input(name, value, axes)))
        return recording.build(function(*inputs))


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
    while frame is not None and f"{frame.f_globals.get('__package__')}.".startswith("opserve."):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""
