"""Recorded ops as a network on the server. Equal recordings share one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from opserve import messages
from opserve._base_client import BaseClient
from opserve._interpreter import EAGER, Operand, Value
from opserve._network import Network, NetworkCall, create
from opserve._ops import OpCall
from opserve._values import Array, Type

# A session may have 1,024.
_MAX_NETWORKS = 256


class Node(NamedTuple):
    """Values go by their numbers. An Array is a constant."""

    op: OpCall
    inputs: tuple[int | Array, ...]
    outputs: range


class Program:
    """The nodes that `outputs` need. `inputs` are the numbers of the values that those read."""

    def __init__(
        self, client: BaseClient, nodes: Sequence[Node], types: Sequence[Type], outputs: list[int]
    ) -> None:
        self.client = client
        self.outputs = outputs
        self._nodes = _needed(nodes, outputs)
        made = {y for node in self._nodes for y in node.outputs}
        read = (x for node in self._nodes for x in node.inputs if isinstance(x, int))
        self.inputs = [x for x in dict.fromkeys(read) if x not in made]
        self._types = [types[x] for x in self.inputs]
        # Numbered anew, so that nodes which were dropped make no difference.
        self._names = {x: f"input.{i}" for i, x in enumerate(self.inputs)}
        for i, node in enumerate(self._nodes):
            stem = f"{node.op.base.rpartition('.')[2]}.{i}"
            for j, y in enumerate(node.outputs):
                self._names[y] = f"{stem}.{j}" if j else stem
        self._key = (
            tuple(self._types),
            tuple((node.op.key, *map(self._key_of, node.inputs)) for node in self._nodes),
            tuple(self._names[y] for y in outputs),
        )
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._key == other._key

    def _key_of(self, x: int | Array) -> Hashable:
        if isinstance(x, int):
            return self._names[x]
        return x.dtype, x.shape, x.stored.tobytes()

    def message(self) -> messages.Network:
        network = messages.Network(outputs=[self._names[y] for y in self.outputs])
        for x, (dtype, shape) in zip(self.inputs, self._types, strict=True):
            network.inputs.add(name=self._names[x], dtype=dtype, shape=shape)
        constants: dict[Hashable, str] = {}

        def name_of(x: int | Array) -> str:
            if isinstance(x, int):
                return self._names[x]
            key = self._key_of(x)
            if key not in constants:
                constants[key] = name = f"constant.{len(constants)}"
                network.parameters.add(
                    name=name, dtype=x.dtype, shape=x.shape, data=x.stored.tobytes()
                )
            return constants[key]

        for node in self._nodes:
            outputs = [self._names[y] for y in node.outputs]
            network.nodes.append(node.op.node(list(map(name_of, node.inputs)), outputs))
        return network

    def run(self, inputs: Sequence[Operand]) -> Sequence[Value]:
        for observe in observers:
            observe(self, inputs)
        return EAGER.apply(NetworkCall(self.client, network_of(self)), inputs).values


# They see each run before it starts.
observers: list[Callable[[Program, Sequence[Operand]], None]] = []


@functools.lru_cache(_MAX_NETWORKS)
def network_of(program: Program) -> Network:
    return Network(program.client, create(program.client._call(), program.message()))


def type_of(operand: Operand) -> Type:
    return operand.dtype, operand.shape


def _needed(nodes: Sequence[Node], outputs: Sequence[int]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted.update(x for x in node.inputs if isinstance(x, int))
    return kept[::-1]
