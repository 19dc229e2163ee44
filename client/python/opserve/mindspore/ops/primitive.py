"""Primitives. Each of the server's ops is one, by its schema."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opserve.mindspore._attributes import check_early
from opserve.mindspore._dispatch import Schema, op, schema_of
from opserve.mindspore._runtime import runtime
from opserve.mindspore.common.seed import KeyStream
from opserve.mindspore.common.tensor import Tensor

_SEEDS = ("seed", "seed2", "seed0", "seed1", "Seed0", "Seed1")


class Primitive:
    """`Primitive(name)` is the server's op of that name. A subclass may define its own call."""

    _reports_changes = True

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        vars(self).update(name=cls.__name__, attrs={})
        return self

    def __init__(self, name: str = "") -> None:
        self.name: str = name or self.name
        self.attrs: dict[str, Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _call(self, schema_of(self.name), arguments, keywords)

    def __repr__(self) -> str:
        attrs = ", ".join(f"{name}={value}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{attrs}>" if attrs else "")

    def add_prim_attr(self, name: str, value: Any) -> Primitive:
        """One that the op does not have, such as a hint to MindSpore's compiler, is only kept."""
        self.attrs[name] = vars(self)[name] = value
        runtime.epoch += 1
        return self

    def del_prim_attr(self, name: str) -> Primitive:
        self.attrs.pop(name, None)
        vars(self).pop(name, None)
        runtime.epoch += 1
        return self

    def get_attr_dict(self) -> dict[str, Any]:
        return dict(self.attrs)

    def set_device(self, device_target: str) -> Primitive:
        """A hint: a network runs on one back end, which falls back by itself."""
        return self.add_prim_attr("primitive_target", device_target)

    def set_prim_instance_name(self, instance_name: str) -> Primitive:
        self.instance_name = instance_name
        return self

    def init_prim_io_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

    def recompute(self, mode: bool = True) -> Primitive:
        return self.add_prim_attr("recompute", mode)

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Primitive:
        return self.add_prim_attr("in_strategy", in_strategy)


PrimitiveWithInfer = PrimitiveWithCheck = Primitive


class _FromSchema(Primitive):
    _op: str

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        schema = schema_of(self._op)
        names = list(schema.info.constructor)
        # These are no attributes: keys come from the seeds, and updates never race.
        extras = ["use_locking"] * bool(schema.updates) + list(_SEEDS) * schema.is_random
        names += [name for name in extras if name not in names]
        given = _bound(self._op, names, arguments, keywords)
        for name, value in given.items():
            if name in schema.attributes:
                if value is not None:
                    check_early(self._op, schema.attributes[name], value)
            elif name not in (*extras, "use_locking"):
                raise TypeError(f"{self._op} has no attribute {name!r}")
            elif not isinstance(value, bool if name == "use_locking" else int):
                raise TypeError(f"{self._op}: {name} cannot be {value!r}")
        self.attrs.update(given)
        vars(self).update(given, name=self._op)

    def __getattr__(self, name: str) -> Any:
        """An attribute under its other name, or its default."""
        attributes = {} if name.startswith("_") else schema_of(self._op).attributes
        if name not in attributes:
            raise AttributeError(f"the primitive {self._op} has no attribute {name!r}")
        attribute = attributes[name]
        default = json.loads(attribute.default_value or "null")
        return self.attrs.get(attribute.name, self.attrs.get(attribute.mindspore_name, default))


@functools.cache
def alias(name: str) -> Callable[..., Primitive]:
    """The class of the primitive of one of the server's ops."""
    return type(name, (_FromSchema,), {"_op": name, "__module__": __name__})


def _bound(
    name: str, names: Sequence[str], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    if len(arguments) > len(names):
        raise TypeError(f"{name} takes ({', '.join(names)}), got {len(arguments)} arguments")
    given = dict(zip(names, arguments, strict=False))
    if twice := given.keys() & keywords.keys():
        raise TypeError(f"{name} got {min(twice)!r} twice")
    return {**given, **keywords}


def call_in_order(
    name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], attrs: Mapping[str, Any]
) -> Any:
    """Calls an op with the arguments of its primitive's call, some of which may be attributes."""
    schema = schema_of(name)
    if schema.inputs and schema.inputs[-1].is_variadic and len(arguments) > len(schema.call):
        last = len(schema.call) - 1
        arguments = [*arguments[:last], arguments[last:]]
    given = _bound(name, schema.call, arguments, keywords)
    inputs = [given.pop(x.name, None) for x in schema.inputs]
    for spec, value in zip(schema.inputs, inputs, strict=True):
        if value is None and not spec.is_optional:
            raise TypeError(f"{name} needs its input {spec.name}")
        is_only_data = spec.role == "data" and len(inputs) == 1 and not spec.is_variadic
        if spec.role != "exact" and (
            isinstance(value, np.ndarray)
            or (is_only_data and schema.call[0] == spec.name and not isinstance(value, Tensor))
        ):
            raise TypeError(f"{name}: {spec.name} must be a Tensor, got {type(value).__name__}")
    return op(name, *inputs, **{**attrs, **given})


def _call(
    primitive: Primitive, schema: Schema, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    attrs = {name: value for name, value in primitive.attrs.items() if name in schema.attributes}
    if schema.is_random:
        seeds = [primitive.attrs[name] for name in _SEEDS if name in primitive.attrs]
        attrs = {name: value for name, value in attrs.items() if name not in _SEEDS}
        if attrs.get("deterministic"):
            attrs["seed"] = KeyStream(1, *seeds)
        elif any(seeds):
            attrs["seed"] = vars(primitive).setdefault("_keys", KeyStream(*seeds))
    return call_in_order(primitive.name, arguments, keywords, attrs)


def function_of(name: str, /, *parameters: str, **defaults: Any) -> Callable[..., Any]:
    """An op's function: `parameters` go to its primitive's call, and the rest are attributes."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(one, kind) for one in parameters]
        + [inspect.Parameter(one, kind, default=value) for one, value in defaults.items()]
    )

    def function(*arguments: Any, **keywords: Any) -> Any:
        if not keywords and len(arguments) == len(parameters):
            return call_in_order(name, arguments, {}, defaults)
        given = signature.bind(*arguments, **keywords).arguments
        in_order = [given.pop(one) for one in parameters]
        return call_in_order(name, in_order, {}, {**defaults, **given})

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Runs the op {name}."
    return function


def prim_attr_register(constructor: Callable[..., None]) -> Callable[..., None]:
    """Makes a constructor's arguments the primitive's attributes."""

    @functools.wraps(constructor)
    def registering(self: Primitive, *arguments: Any, **keywords: Any) -> None:
        bound = inspect.signature(constructor).bind(self, *arguments, **keywords)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        constructor(self, *arguments, **keywords)

    return registering


def constexpr(
    fn: Callable[..., Any] | None = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Changes nothing, since a trace runs all Python as it is."""
    return fn if fn is not None else lambda function: function


def _get_cache_prim(cls: Callable[..., Primitive]) -> Callable[..., Primitive]:
    """Making a primitive is cheap here."""
    return cls
