"""Turns a call of an op into an operation and its operands, by the server's schema."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opserve import messages
from opserve._base_client import BaseClient
from opserve._call import Call, Encodable
from opserve._interpreter import Operand, Operation, Results, apply
from opserve._session import Resident
from opserve._values import Array, DType, Init, dtype_beside, is_plain_python
from opserve.errors import InvalidArgumentError, UnknownOpError, invalid


@dataclasses.dataclass(frozen=True)
class OpCall(Operation):
    request: messages.RunOpRequest  # Without inputs or options.

    def send(self, call: Call, inputs: Sequence[Encodable]) -> messages.RunOpResponse:
        op = self.request
        try:
            return _send(call, op, inputs, self._vmap(len(inputs), op.output_count or 1))
        except InvalidArgumentError as error:
            if error.reason != "INVALID_VMAP" or op.output_count:
                raise
            try:
                output_count = self._count_outputs(call, inputs)
            except InvalidArgumentError:
                raise error from None
            return _send(call, op, inputs, self._vmap(len(inputs), output_count))

    def _count_outputs(self, call: Call, inputs: Sequence[Encodable]) -> int:
        """A vmap needs the number, and only the server knows it, so this tries a blank slice."""
        slices = [
            Init("zero", x.shape[1:], x.dtype)
            if i in self.mapped and isinstance(x, Resident)
            else x
            for i, x in enumerate(inputs)
        ]
        op = self.request
        trial = messages.RunOpRequest(op=op.op, attrs=op.attrs, delivery=messages.DELIVERY_DISCARD)
        return len(_send(call, trial, slices, None).outputs)


def apply_op(
    client: BaseClient,
    info: messages.OpInfo,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    output_count: int = 0,
) -> Results:
    """`inputs` has values in place of tensors."""
    request = messages.RunOpRequest(
        op=info.name, output_count=output_count, delivery=messages.DELIVERY_RESIDENT
    )
    for name, value in attrs.items():
        if value is not None:
            request.attrs[name] = _attribute(value, info.name, name)
    return apply(OpCall(client, request), _operands(info, inputs))


def _send(
    call: Call, op: messages.RunOpRequest, inputs: Sequence[Encodable], vmap: messages.Vmap | None
) -> messages.RunOpResponse:
    request = messages.RunOpRequest(inputs=map(call.encode, inputs), options=call.run_options(vmap))
    request.MergeFrom(op)
    return call.run_op(request)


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
    takes_many = len(info.typed_inputs) == 1 and info.typed_inputs[0].is_variadic
    if takes_many and len(inputs) == 1 and _is_list_of_tensors(inputs[0]):
        return list(inputs[0])
    return inputs


def _operands(info: messages.OpInfo, inputs: Sequence[Any]) -> list[Operand]:
    """Gives Python's own numbers the dtype that their place calls for."""
    given = list(inputs)
    while given and given[-1] is None:
        given.pop()

    typed: dict[int, Operand] = {}
    data_dtype = ""
    for position, value in enumerate(given):
        if value is not None and not is_plain_python(value):
            typed[position] = value if isinstance(value, Operand) else Array.of(value)
            if not data_dtype and not _own_dtypes(info, position):
                data_dtype = typed[position].dtype

    def from_python(position: int, value: Any) -> Array:
        if value is None:
            return Array.empty("float32", (0,))
        beside = _usual_dtype(_own_dtypes(info, position), data_dtype)
        return Array.of(value, dtype_beside(value, beside) if beside else None)

    return [typed[i] if i in typed else from_python(i, value) for i, value in enumerate(given)]
