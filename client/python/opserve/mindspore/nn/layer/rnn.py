"""Recurrent layers, and single steps of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opserve.mindspore import _recurrent
from opserve.mindspore._core import Parameter, Tensor, initializer, mstype, op
from opserve.mindspore._images import check_type
from opserve.mindspore._shapes import check_int
from opserve.mindspore.common.initializer import Uniform
from opserve.mindspore.common.parameter import ParameterTuple
from opserve.mindspore.nn.cell import Cell

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _rnn(nonlinearity: str) -> _recurrent.Kind:
    if nonlinearity not in _recurrent.RNN:
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return _recurrent.RNN[nonlinearity]


class _Recurrent(Cell):
    _kind: _recurrent.Kind

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool, layers: int, directions: int
    ) -> None:
        super().__init__()
        check_type("has_bias", has_bias, bool)
        self.input_size = check_int(input_size, "input_size", 1)
        self.hidden_size = check_int(hidden_size, "hidden_size", 1)
        self.has_bias = has_bias
        self._stack = _recurrent.Stack(
            self._kind, input_size, hidden_size, layers, has_bias, directions
        )

    def _parameters(
        self, shapes: Sequence[Sequence[int]], suffix: str, dtype: Any
    ) -> list[Parameter]:
        bound = 1 / math.sqrt(self.hidden_size)
        return [
            Parameter(initializer(Uniform(bound), shape, dtype), name=name + suffix)
            for name, shape in zip(_NAMES, shapes, strict=False)
        ]

    def _states(self, hx: Any) -> tuple[Tensor, ...]:
        states, count = (hx, 2) if self._kind is _recurrent.LSTM else ((hx,), 1)
        if (
            not isinstance(states, tuple)
            or [isinstance(x, Tensor) for x in states] != [True] * count
        ):
            raise TypeError("hx must be a Tensor, or for an LSTM a tuple of two")
        return states

    def _as_hx(self, states: Sequence[Tensor]) -> Any:
        return tuple(states) if self._kind is _recurrent.LSTM else states[0]


class _Layers(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:
        check_type("batch_first", batch_first, bool)
        check_type("bidirectional", bidirectional, bool)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be in [0, 1), got {dropout}")
        directions = 2 if bidirectional else 1
        super().__init__(
            input_size, hidden_size, has_bias, check_int(num_layers, "num_layers", 1), directions
        )
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        weights = [
            self._parameters(shapes, f"_l{i // directions}" + "_reverse" * (i % directions), dtype)
            for i, shapes in enumerate(self._stack.shapes())
        ]
        self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list = (
            ParameterTuple([each[part] for each in weights if part < len(each)])
            for part in range(len(_NAMES))
        )

    def construct(self, x: Tensor, hx: Any = None, seq_length: Tensor | None = None) -> Any:
        check_type("x", x, Tensor)
        x = x.swapaxes(0, 1) if self.batch_first else x
        if hx is None:
            shape = (len(self.w_ih_list), *x.shape[1:2], self.hidden_size)
            hx = self._as_hx([op("Zeros", shape=shape, dtype=x.dtype)] * 2)
        parts = [self.w_ih_list, self.w_hh_list] + [self.b_ih_list, self.b_hh_list] * self.has_bias
        weights = list(zip(*parts, strict=True))
        dropped = self.dropout if self.training else 0
        y, *states = self._stack.run(x, self._states(hx), weights, seq_length, dropped)
        return y.swapaxes(0, 1) if self.batch_first else y, self._as_hx(states)


class LSTM(_Layers):
    _kind = _recurrent.LSTM


class GRU(_Layers):
    _kind = _recurrent.GRU


class RNN(_Layers):
    def __init__(self, *arguments: Any, nonlinearity: str = "tanh", **keywords: Any) -> None:
        vars(self)["_kind"] = _rnn(nonlinearity)
        super().__init__(*arguments, **keywords)


class _Step(_Recurrent):
    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: Any = mstype.float32
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, 1, 1)
        for parameter in self._parameters(self._stack.shapes()[0], "", dtype):
            setattr(self, parameter.name, parameter)

    def construct(self, x: Tensor, hx: Any) -> Any:
        check_type("x", x, Tensor)
        weights = [getattr(self, name) for name in _NAMES[: 4 if self.has_bias else 2]]
        _, *states = self._stack.run(x[None], [one[None] for one in self._states(hx)], [weights])
        return self._as_hx([one[0] for one in states])


class LSTMCell(_Step):
    _kind = _recurrent.LSTM


class GRUCell(_Step):
    _kind = _recurrent.GRU


class RNNCell(_Step):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: Any = mstype.float32,
    ) -> None:
        vars(self)["_kind"] = _rnn(nonlinearity)
        super().__init__(input_size, hidden_size, has_bias, dtype)
