"""Calls the server's ops on MindSpore's tensors."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opserve import errors, messages
from opserve._interpreter import Value, Wrapper, as_value
from opserve._ops import apply_op, call
from opserve._values import INTEGERS, Array
from opserve._vmap import Slices
from opserve.mindspore import _graph
from opserve.mindspore._attributes import Attribute, converted
from opserve.mindspore._errors import translated
from opserve.mindspore._runtime import runtime
from opserve.mindspore.common import dtype as mstype
from opserve.mindspore.common.seed import KeyStream, shared_stream
from opserve.mindspore.common.tensor import Tensor, plain

Operand = messages.OpInfo.Operand

# What Cell.to_float casts each op's data to.
float_dtype: contextvars.ContextVar[mstype.Type | None] = contextvars.ContextVar(
    "float_dtype", default=None
)


class Schema:
    """An op's schema, arranged for calls."""

    def __init__(self, info: messages.OpInfo) -> None:
        self.info = info
        self.inputs = list(info.typed_inputs)
        self.is_random = bool(self.inputs) and self.inputs[-1].name == "key"
        if self.is_random:
            self.inputs.pop()
        self.positions = {x.name: position for position, x in enumerate(self.inputs)}
        self.call = [name for name in info.call if not (self.is_random and name == "key")]
        self.attributes: dict[str, Attribute] = {
            **{x.mindspore_name: x for x in info.attributes if x.mindspore_name},
            **{x.name: x for x in info.attributes},
        }
        outputs = info.outputs
        self.returns_list = any(y.is_variadic for y in outputs)
        has_optional = any(y.is_optional for y in outputs) and not self.returns_list
        self.output_count = len(outputs) if has_optional else 0
        self.hidden = {i for i, y in enumerate(outputs) if y.is_hidden}
        # The position of the input of which each output is the new value.
        self.updates = {i: self.positions[y.updates] for i, y in enumerate(outputs) if y.updates}

    def input_at(self, position: int) -> Operand:
        return self.inputs[min(position, len(self.inputs) - 1)]


@functools.cache
def schema_of(name: str) -> Schema:
    try:
        return Schema(runtime.schema(name))
    except errors.Error as error:
        raise translated(error) from None


def op(name: str, /, *inputs: Any, output_count: int | None = None, **attrs: Any) -> Any:
    """Gives a Tensor, or a tuple if there are several outputs or any number.

    None leaves out an optional input or an attribute. Outputs that update an input are stored in
    it. A random op also takes `seed`: a number, several, or a KeyStream.
    """
    schema = schema_of(name)
    seed = attrs.pop("seed", None) if schema.is_random else None
    given = _spread(schema, inputs)
    try:
        if (dtype := float_dtype.get()) is not None and name != "Cast":
            given = _with_floats_as(dtype, schema, given)
        operands = _operands(schema, given)
        if schema.is_random:
            operands.append(_for_each_slice(_key(seed), operands))
        count = schema.output_count if output_count is None else output_count
        attributes = _attributes(schema, attrs)
        values = apply_op(runtime.client, schema.info, operands, attributes, count).values
    except errors.Error as error:
        raise translated(error) from None
    for output, position in schema.updates.items():
        if output < len(values) and position < len(given) and isinstance(given[position], Tensor):
            given[position]._store(values[output])
    results = [Tensor._of(y) for i, y in enumerate(values) if i not in schema.hidden]
    return results[0] if len(results) == 1 and not schema.returns_list else tuple(results)


def _key(seed: Any) -> Array | _graph.Deferred:
    if not isinstance(seed, KeyStream):
        seeds = seed if isinstance(seed, tuple) else (seed,)
        if not all(isinstance(one, int | None) for one in seeds):
            raise TypeError(f"a seed must be an int, got {seed!r}")
        seed = shared_stream(*(one or 0 for one in seeds))
    graph, key = _graph.running.get(), seed.next_key()
    return key if graph is None else graph.input(key, seed)


def _for_each_slice(key: Array | Value, operands: Sequence[Any]) -> Array | Value:
    """Gives each slice of the operands' vmaps a draw of its own, by the counter's top word."""
    maps = {}
    for x in operands:
        while isinstance(x, Wrapper):
            if isinstance(x, Slices):
                maps[x.interpreter] = x.client
            x = x.inner
    stride = 1
    for mapping, client in maps.items():
        offsets = np.zeros((mapping.size, *key.shape), np.uint32)
        offsets[:, -1] = np.arange(mapping.size) * stride
        key = call(client, "onnx.Add", key, Slices(mapping, as_value(client, Array.of(offsets))))
        stride *= mapping.size
    return key


def _attributes(schema: Schema, attrs: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for name, value in attrs.items():
        if name not in schema.attributes:
            raise TypeError(f"{schema.info.name} has no attribute {name!r}")
        if value is not None:
            attribute = schema.attributes[name]
            found[attribute.name] = converted(schema.info.name, attribute, value)
    return found


def _spread(schema: Schema, inputs: Sequence[Any]) -> list[Any]:
    """With the items of a list that stands for a variadic input."""
    given = list(inputs)
    takes_many = bool(schema.inputs) and schema.inputs[-1].is_variadic
    if takes_many and len(given) == len(schema.inputs) and isinstance(given[-1], list | tuple):
        given[-1:] = given[-1]
    while given and given[-1] is None:
        given.pop()
    if len(given) > len(schema.inputs) and not takes_many:
        raise TypeError(f"{schema.info.name} takes {len(schema.inputs)} inputs, got {len(given)}")
    return given


def _with_floats_as(dtype: mstype.Type, schema: Schema, given: list[Any]) -> list[Any]:
    """A Parameter that the op updates keeps its dtype, and so do the other inputs of its kind."""
    kept = {schema.input_at(position).role for position in schema.updates.values()} | {"exact"}
    return [
        x.astype(dtype, copy=False)
        if isinstance(x, Tensor) and x.dtype.is_floating and schema.input_at(i).role not in kept
        else x
        for i, x in enumerate(given)
    ]


def _operands(schema: Schema, given: Sequence[Any]) -> list[Any]:
    data = [x for i, x in enumerate(given) if isinstance(x, Tensor) and _is_data(schema, i)]
    updated = next((given[i] for i in schema.updates.values() if i < len(given)), None)
    operands: list[Any] = []
    for position, value in enumerate(given):
        spec = schema.input_at(position)
        if isinstance(value, Tensor):
            if isinstance(updated, Tensor) and spec.role == "data":
                value = _cast_for_update(schema, value, position, updated)
            operands.append(value._operand())
        elif value is None and spec.is_optional:
            operands.append(None)
        else:
            beside = data[0].dtype.name if data and _is_data(schema, position) else ""
            operands.append(_constant(schema, spec, value, beside))
    return operands


def _is_data(schema: Schema, position: int) -> bool:
    spec = schema.input_at(position)
    return spec.role != "exact" and not spec.dtypes


def _cast_for_update(schema: Schema, value: Tensor, position: int, updated: Tensor) -> Tensor:
    """A Parameter keeps its dtype, so the other data takes that, unless it would lose fractions."""
    first = next(iter(schema.updates.values()))
    if (
        position in schema.updates.values()
        or schema.input_at(first).role != "data"
        or (value.dtype.is_floating and not updated.dtype.is_floating)
    ):
        return value
    return value.astype(updated.dtype, copy=False)


def _constant(schema: Schema, spec: Operand, value: Any, beside: str) -> Any:
    """Python's numbers stay as they are, for the client to give them the dtype of their place."""
    if isinstance(value, np.ndarray):
        return Tensor(value)._operand()
    value = plain(value)
    if np.asarray(value).dtype.kind not in "biufc":
        raise TypeError(f"{schema.info.name}: {spec.name} must be a Tensor, got {value!r}")
    if isinstance(value, int) and beside in INTEGERS:
        return Array.of(np.asarray(value).astype(beside))  # It wraps, as in MindSpore.
    return value
