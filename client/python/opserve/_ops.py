"""Every op that the server lists, by name."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opserve import messages
from opserve._call import Call, Value
from opserve._structure import leaves
from opserve._tensor import Tensor
from opserve._trace import trace_of
from opserve._values import Array, DType, Init, dtype_beside, is_plain_python
from opserve._vmap import Batch
from opserve.errors import InvalidArgumentError, UnknownOpError, invalid

if TYPE_CHECKING:
    from opserve._client import Client

Operand = Tensor | Array | Init

_NAMESPACE = "onnx"
_DTYPE_OF_KIND = {"index": "int64", "float": "float32", "bool": "bool"}


class Ops:
    """`ops.MaxPool`, `ops.onnx.Softmax` or `ops["onnx.Softmax"]`.

    `client.ops` runs on that client. `opserve.ops` runs on the client of an op's tensors.
    """

    def __init__(self, client: Client | None = None, prefix: str = "") -> None:
        self._client = client
        self._prefix = prefix

    @property
    def onnx(self) -> Ops:
        return Ops(self._client, f"{_NAMESPACE}.")

    def __getitem__(self, name: str) -> Op:
        return Op(self._client, self._prefix + name)

    def __getattr__(self, name: str) -> Op:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        names = self._client._catalogue if self._client is not None else ()
        return (name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix))

    def __dir__(self) -> list[str]:
        return sorted({name.partition(".")[0] for name in self})


class Op:
    """Call it with inputs in order and attributes by name. `help` on one of a client lists them."""

    def __init__(self, client: Client | None, name: str) -> None:
        self.client = client
        self.name = name
        if client is not None:
            self.info = _look_up(client._catalogue, name)
            self.__doc__ = _describe(self.info)

    def __repr__(self) -> str:
        return f"<opserve.Op {self.name}>"

    def __call__(self, *inputs: Any, output_count: int = 0, **attrs: Any) -> Tensor | Any:
        """Gives a tensor, or a tuple if there are several. `output_count` asks for optional ones.

        None stands for an optional input that is left out, or for an attribute's default.
        """
        client = self.client
        if client is None:
            return _client_of(inputs, self.name).ops[self.name](
                *inputs, output_count=output_count, **attrs
            )
        request = messages.RunOpRequest(
            op=self.name, output_count=output_count, delivery=messages.DELIVERY_RESIDENT
        )
        for name, value in attrs.items():
            if value is not None:
                request.attrs[name] = _attribute(value, self.name, name)

        operands = _operands(self.info, inputs)
        trace = trace_of(operands)
        if trace is None:
            outputs = _run(client, request, operands)
        else:
            tensors = [x if isinstance(x, Tensor) else client.tensor(x) for x in operands]
            outputs = _run(client, request, tensors)
            trace.record(request, tensors, outputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _run(client: Client, op: messages.RunOpRequest, operands: Sequence[Operand]) -> list[Tensor]:
    call, batch = client._call(), Batch(client, operands)
    try:
        response = _send(call, op, batch.values, batch.axes(op.output_count or 1))
    except InvalidArgumentError as error:
        if error.reason != "INVALID_VMAP" or op.output_count:
            raise
        # A vmap needs the number of outputs, and only the server knows it: try the op on a slice.
        trial = messages.RunOpRequest(op=op.op, attrs=op.attrs, delivery=messages.DELIVERY_DISCARD)
        try:
            count = len(_send(call, trial, batch.blank_slices(), None).outputs)
        except InvalidArgumentError:
            raise error from None
        response = _send(call, op, batch.values, batch.axes(count))
    return batch.tensors(call.adopt(response.outputs), response.stats)


def _send(
    call: Call, op: messages.RunOpRequest, values: Sequence[Value], vmap: messages.Vmap | None
) -> messages.RunOpResponse:
    request = messages.RunOpRequest(inputs=map(call.encode, values), options=call.run_options(vmap))
    request.MergeFrom(op)
    return call.run_op(request)


def _client_of(inputs: Sequence[Any], op: str) -> Client:
    for value in leaves(inputs):
        if isinstance(value, Tensor):
            return value.client
    raise invalid(f"{op}: no input is a Tensor, so name the client, as in client.ops.{op}", op=op)


def _look_up(catalogue: Mapping[str, messages.OpInfo], name: str) -> messages.OpInfo:
    if name in catalogue:
        return catalogue[name]
    by_lower_case = {known.lower(): known for known in catalogue}
    close = difflib.get_close_matches(name.lower(), by_lower_case, 1)
    hint = f"; did you mean {by_lower_case[close[0]]}?" if close else ""
    raise UnknownOpError(f"the server has no op {name!r}{hint}", "UNKNOWN_OP", op=name)


def _describe(info: messages.OpInfo) -> str:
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


def _kind(info: messages.OpInfo, position: int) -> str:
    """Such as "index" for the input "[axes: index]". It is empty for the op's data."""
    declared = info.inputs[min(position, len(info.inputs) - 1)] if info.inputs else ""
    name, _, kind = declared.strip("[].").partition(": ")
    return "index" if name == "indices" else kind


def _is_list_of_tensors(value: object) -> bool:
    return isinstance(value, list | tuple) and not is_plain_python(value)


def _operands(info: messages.OpInfo, inputs: Sequence[Any]) -> list[Operand]:
    """Gives Python's own numbers the dtype that their place calls for."""
    given = list(inputs)
    takes_many = len(info.inputs) == 1 and info.inputs[0].endswith("...")
    if takes_many and len(given) == 1 and _is_list_of_tensors(given[0]):
        given = list(given[0])  # As an array, it would be stacked into one input.
    while given and given[-1] is None:
        given.pop()

    typed: dict[int, Operand] = {}
    data_dtype = ""
    for position, value in enumerate(given):
        if value is not None and not is_plain_python(value):
            typed[position] = value if isinstance(value, Tensor | Init) else Array.of(value)
            if not data_dtype and not _kind(info, position):
                data_dtype = typed[position].dtype

    def from_python(position: int, value: Any) -> Array:
        if value is None:
            return Array.empty("float32", (0,))
        kind = _kind(info, position)
        beside = _DTYPE_OF_KIND.get(kind) if kind else data_dtype
        if kind in ("float", "number") and data_dtype == "float64":
            beside = data_dtype
        return Array.of(value, dtype_beside(value, beside) if beside else None)

    return [typed[i] if i in typed else from_python(i, value) for i, value in enumerate(given)]
