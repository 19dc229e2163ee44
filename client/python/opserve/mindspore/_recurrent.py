"""MindSpore's recurrent layers, as calls of ONNX's ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opserve.mindspore._core import Tensor, op
from opserve.mindspore.ops.function.random_func import dropout


class Kind(NamedTuple):
    op: str
    gates: tuple[int, ...]  # MindSpore's, in ONNX's order.
    attrs: Mapping[str, Any] = {}
    activation: str = ""  # If it is not the op's default.


LSTM = Kind("onnx.LSTM", (0, 3, 1, 2))
GRU = Kind("onnx.GRU", (1, 0, 2), {"linear_before_reset": True})
RNN = {"tanh": Kind("onnx.RNN", (0,)), "relu": Kind("onnx.RNN", (0,), activation="Relu")}


class Stack(NamedTuple):
    """Layers that each feed the next."""

    kind: Kind
    input_size: int
    hidden_size: int
    layers: int = 1
    has_bias: bool = True
    directions: int = 1

    def shapes(self) -> list[list[tuple[int, ...]]]:
        """For each layer and direction: of w_ih and w_hh, and then of any b_ih and b_hh."""
        rows, hidden = len(self.kind.gates) * self.hidden_size, self.hidden_size
        widths = [self.input_size] + [hidden * self.directions] * (self.layers - 1)
        biases = [(rows,), (rows,)] * self.has_bias
        return [
            [(rows, width), (rows, hidden), *biases]
            for width in widths
            for _ in range(self.directions)
        ]

    def run(
        self,
        x: Tensor,
        states: Sequence[Tensor],
        weights: Sequence[Sequence[Tensor]],
        lengths: Tensor | None = None,
        dropped: float = 0,
    ) -> tuple[Tensor, ...]:
        """The outputs for x [T,N,input_size], and the last value of each of the states."""
        if x.ndim != 3 or x.shape[2] != self.input_size:
            raise ValueError(f"x must be [T,N,{self.input_size}], got {list(x.shape)}")
        shape = (self.layers * self.directions, x.shape[1], self.hidden_size)
        for state in states:
            if state.shape != shape:
                raise ValueError(f"a state must have the shape {shape}, got {state.shape}")
        kind, lasts = self.kind, []
        for first in range(0, shape[0], self.directions):
            own = slice(first, first + self.directions)
            w_ih, w_hh, *biases = (
                self._in_onnx_order(parts).astype(x.dtype)
                for parts in zip(*weights[own], strict=True)
            )
            y, *last = op(
                kind.op,
                dropout(x, dropped) if first else x,
                w_ih,
                w_hh,
                op("Concat", biases, axis=1) if biases else None,
                None if lengths is None else lengths.astype("int32"),
                *(state[own] for state in states),
                direction="bidirectional" if self.directions == 2 else "forward",
                activations=[kind.activation] * self.directions if kind.activation else None,
                **kind.attrs,
            )
            x = y.swapaxes(1, 2).reshape(*x.shape[:2], self.directions * self.hidden_size)
            if lengths is not None:  # ONNX gives zeros for a sequence with no steps.
                has_steps = (lengths > 0).reshape(1, -1, 1)
                last = [
                    op("onnx.Where", has_steps, new, old[own])
                    for new, old in zip(last, states, strict=True)
                ]
            lasts.append(last)
        return x, *(op("Concat", parts) for parts in zip(*lasts, strict=True))

    def _in_onnx_order(self, parts: Sequence[Tensor]) -> Any:
        gates = op("Split", op("Stack", parts), axis=1, output_num=len(self.kind.gates))
        return op("Concat", [gates[gate] for gate in self.kind.gates], axis=1)
