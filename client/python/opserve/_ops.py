"""Turns a call of an op into an operation and its operands, by the server's schema."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from opserve import messages
from opserve._base_client import BaseClient, Inferred, Proven
from opserve._call import Call, Encodable
from opserve._interpreter import Operand, Operation, Results, Stats, Value, Wrapper, apply
from opserve._pipeline import request_of
from opserve._session import Resident
from opserve._values import Array, DType, Init, array_beside, is_plain_python, type_of
from opserve.errors import UnknownOpError, invalid

_WRAPPERS = ("Vjp", "Vmap")

_Message = TypeVar("_Message", messages.RunOpRequest, messages.InferOpRequest, messages.Node)


class OpCall(Operation):
    def __init__(
        self, client: BaseClient, name: str, attrs: Mapping[str, Any], output_count: int = 0
    ) -> None:
        """`attrs` has Python's numbers, strings and lists. `op_call` takes what users give."""
        self.client = client
        self.name = name
        self.attrs = attrs
        self.output_count = output_count
        # Text tells 1 from True, and 0.0 from -0.0.
        self.key = f"{name} {output_count} {attrs}"

    @property
    def base(self) -> str:
        """The name of the op inside any Vjp and Vmap."""
        name, attribute = self.name, "op"
        while name in _WRAPPERS:
            name, attribute = str(self.attrs.get(attribute)), f"op.{attribute}"
        return name

    @property
    def fails_on_data(self) -> bool:
        return look_up(self.client._catalogue, self.base).fails_on_data

    def vmap(self, mapped: Sequence[int]) -> OpCall:
        """Over the first axis of the inputs at those positions."""
        return self._inside("Vmap", mapped=list(mapped))

    def vjp(self, of: Sequence[int], wrt: Sequence[int]) -> OpCall:
        """It also takes the cotangents of the outputs `of`, and gives gradients by inputs `wrt`."""
        return self._inside("Vjp", of=list(of), wrt=list(wrt))

    def node(self, inputs: Sequence[str], outputs: Sequence[str]) -> messages.Node:
        return self._named_in(messages.Node(inputs=inputs, outputs=outputs))

    def run(self, inputs: Sequence[Encodable]) -> tuple[list[Resident], Stats]:
        """It waits only if it might be wrong, so that such an error comes from its own line."""
        call = self.client._call()
        key = self.key + call.options_key + "".join([x.key for x in inputs if isinstance(x, Init)])
        proven = self.client._proven.get(key, inputs)
        if proven is None:
            return self._prove(call, key, inputs)
        return call.submit(
            proven.template, inputs, proven.types, op=self.name, waits=proven.fails_on_data
        )

    def _prove(
        self, call: Call, key: str, inputs: Sequence[Encodable]
    ) -> tuple[list[Resident], Stats]:
        request = messages.RunOpRequest(
            session_id=call.session.id,
            options=call.run_options(),
            delivery=messages.DELIVERY_RESIDENT,
            output_count=self.output_count,
        )
        template = request_of(self._named_in(request))
        request.inputs.extend(map(call.encode, inputs))
        response = call.run_op(request)
        outputs = call.adopt(response.outputs)
        call.session.note_run(response.stats)
        types = tuple((y.dtype, y.shape) for y in outputs)
        proven = Proven(template.SerializeToString(), types, self.fails_on_data)
        self.client._proven.put(key, inputs, response.stats.shape_inputs, proven)
        return outputs, response.stats

    def _inside(self, wrapper: str, **attrs: Any) -> OpCall:
        own = {f"op.{name}": value for name, value in self.attrs.items()}
        return OpCall(
            self.client, wrapper, {"op": self.name, **own, "outputs": self.output_count, **attrs}
        )

    def _named_in(self, message: _Message) -> _Message:
        message.op = self.name
        message.attrs.update(self.attrs)
        return message


def op_call(
    client: BaseClient, name: str, attrs: Mapping[str, Any], output_count: int = 0
) -> OpCall:
    given = {key: _attribute(value, name, key) for key, value in attrs.items() if value is not None}
    return OpCall(client, name, given, output_count)


def apply_op(
    client: BaseClient,
    info: messages.OpInfo,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    output_count: int = 0,
) -> Results:
    """`inputs` has values in place of tensors."""
    return apply(op_call(client, info.name, attrs, output_count), _operands(info, inputs))


def call(client: BaseClient, name: str, /, *inputs: Any, **attrs: Any) -> Value:
    """Applies an op of one output."""
    return apply_op(client, look_up(client._catalogue, name), inputs, attrs).values[0]


def infer(
    op: OpCall, operands: Sequence[Operand], contents: Mapping[int, Encodable] | None = None
) -> Inferred:
    """Checks a call without running it. Small arrays, and `contents` by position, decide shapes."""
    inferred = op.client._inferred.get(op.key, operands)
    if inferred is not None:
        return inferred
    call = op.client._call()
    request = messages.InferOpRequest(session_id=call.session.id, output_count=op.output_count)
    for position, x in enumerate(operands):
        if contents and position in contents:
            request.inputs.append(call.encode(contents[position]))
        elif isinstance(x, Array) and x.is_small:
            request.inputs.append(x.message())
        else:
            request.inputs.add(dtype=x.dtype, shape=x.shape)
    response = call.ask(call.session.service.InferOp, op._named_in(request))
    inferred = Inferred(tuple(map(type_of, response.outputs)) or None, tuple(response.shape_inputs))
    if inferred.types is not None:
        op.client._inferred.put(op.key, operands, inferred.shape_inputs, inferred)
    return inferred


def shape_of(value: Value) -> Operand:
    """As an int64 vector that follows a trace's dynamic sizes, and that no vmap maps."""
    if value.is_static:
        return Array.of(np.array(value.shape, np.int64))
    whole = value
    while isinstance(whole, Wrapper):
        whole = whole.inner
    return call(
        value.client, "onnx.Shape", whole.current(), start=len(whole.shape) - len(value.shape)
    )


def look_up(catalogue: Mapping[str, messages.OpInfo], name: str) -> messages.OpInfo:
    if name in catalogue:
        return catalogue[name]
    by_lower_case = {known.lower(): known for known in catalogue}
    close = difflib.get_close_matches(name.lower(), by_lower_case, 1)
    hint = f"; did you mean {by_lower_case[close[0]]}?" if close else ""
    raise UnknownOpError(f"the server has no op {name!r}{hint}", "UNKNOWN_OP", op=name)


def describe(info: messages.OpInfo) -> str:
    lines = [f"{info.name}({', '.join(info.inputs)})", "", info.doc]
    for attribute in info.attributes:
        default = f"default {attribute.default_value}" if attribute.default_value else "required"
        lines += ["", f"{attribute.name}: {attribute.type}; {default}", f"    {attribute.doc}"]
    return "\n".join(lines)


def _attribute(value: Any, op: str, name: str) -> Any:
    if type(value) in (int, float, str, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        return [_attribute(item, op, name) for item in value]
    if isinstance(value, np.dtype | type):
        return DType(value)
    raise invalid(
        f"{op}: attribute {name!r} must be a number, a boolean, a string or a list, got {value!r}",
        "INVALID_ATTRIBUTE",
        op=op,
        attribute=name,
    )


def _own_dtypes(info: messages.OpInfo, position: int) -> Sequence[str]:
    """Those that an input takes whatever the op's data is. There are none for the data itself."""
    inputs = info.typed_inputs
    return inputs[min(position, len(inputs) - 1)].dtypes if inputs else ()


def _usual_dtype(allowed: Sequence[str], data_dtype: str) -> str:
    """For Python's numbers in an input that takes these dtypes. Empty leaves it to the numbers."""
    if not allowed or (data_dtype == "float64" and data_dtype in allowed):
        return data_dtype
    if "float32" in allowed:
        return "" if "int64" in allowed else "float32"
    return allowed[-1]


def _is_list_of_tensors(value: object) -> bool:
    return isinstance(value, list | tuple) and not is_plain_python(value)


def unpack_variadic(info: messages.OpInfo, inputs: Sequence[Any]) -> Sequence[Any]:
    """An op such as Concat may get its inputs in one list, which an array would stack into one."""
    if len(inputs) != 1 or not _is_list_of_tensors(inputs[0]):
        return inputs
    takes_many = len(info.typed_inputs) == 1 and info.typed_inputs[0].is_variadic
    return list(inputs[0]) if takes_many else inputs


def _operands(info: messages.OpInfo, inputs: Sequence[Any]) -> list[Operand]:
    """Gives Python's own numbers the dtype that their place calls for."""
    operands = list(inputs)
    while operands and operands[-1] is None:
        operands.pop()
    untyped = set()
    for position, value in enumerate(operands):
        if isinstance(value, Operand):
            continue
        if value is None or is_plain_python(value):
            untyped.add(position)
        else:
            operands[position] = Array.of(value)
    if not untyped:
        return operands

    data_dtype = ""
    for position, value in enumerate(operands):
        if position not in untyped and not _own_dtypes(info, position):
            data_dtype = value.dtype
            break
    for position in untyped:
        if inputs[position] is None:
            operands[position] = Array.empty("float32", (0,))
        else:
            beside = _usual_dtype(_own_dtypes(info, position), data_dtype)
            operands[position] = array_beside(inputs[position], beside)
    return operands
