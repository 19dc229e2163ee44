"""What the server has said of calls, by their signatures."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Generic, Protocol, TypeVar

from opserve._values import Array, DType, Shape

_MAX_BYTES = 16 << 20
_BYTES_PER_OPERAND = 256  # About what its type takes.

_Facts = TypeVar("_Facts")


class Typed(Protocol):
    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> Shape: ...


class SignatureCache(Generic[_Facts]):
    """A signature is a key, the operands' types, and the contents of those that decide a shape.

    Only small arrays count as contents. It starts anew when it is full. Threads may share it.
    """

    def __init__(self) -> None:
        self._shape_inputs: dict[Hashable, tuple[int, ...]] = {}
        self._facts: dict[Hashable, _Facts] = {}
        self._bytes = 0

    def get(self, key: str, operands: Sequence[Typed]) -> _Facts | None:
        types = (key, *[(x.dtype, x.shape) for x in operands])
        facts = self._facts.get(types)
        if facts is not None or (positions := self._shape_inputs.get(types)) is None:
            return facts
        return self._facts.get((types, positions, _contents(operands, positions)))

    def put(
        self, key: str, operands: Sequence[Typed], shape_inputs: Sequence[int], facts: _Facts
    ) -> None:
        positions = tuple(shape_inputs)
        contents = _contents(operands, positions)
        if contents is None:
            return
        size = 2 * len(key) + _BYTES_PER_OPERAND * (len(operands) + 2) + sum(map(len, contents))
        if self._bytes + size > _MAX_BYTES:
            self._shape_inputs, self._facts, self._bytes = {}, {}, 0
        self._bytes += size
        types = (key, *[(x.dtype, x.shape) for x in operands])
        if positions:
            self._shape_inputs[types] = positions
        self._facts[(types, positions, contents) if positions else types] = facts


def _contents(operands: Sequence[Typed], positions: Sequence[int]) -> tuple[bytes, ...] | None:
    contents = []
    for position in positions:
        operand = operands[position]
        if not isinstance(operand, Array) or not operand.is_small:
            return None
        contents.append(operand.stored.tobytes())
    return tuple(contents)
