"""Recurrent primitives, whose weights are one tensor in cuDNN's order: matrices, then biases."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from opserve.mindspore import _recurrent
from opserve.mindspore._core import Primitive, Tensor, mstype, op
from opserve.mindspore._shapes import check_int


class _Packed(Primitive):
    _kind: _recurrent.Kind

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        has_bias: bool,
        bidirectional: bool,
        dropout: float,
        is_train: bool = True,
    ) -> None:
        if not 0 <= dropout <= 1:
            raise ValueError(f"{self.name}: dropout must be in [0, 1], got {dropout}")
        self._dropped = dropout if is_train else 0
        self._stack = _recurrent.Stack(
            self._kind,
            check_int(input_size, "input_size", 1),
            check_int(hidden_size, "hidden_size", 1),
            check_int(num_layers, "num_layers", 1),
            has_bias,
            2 if bidirectional else 1,
        )

    def _run(self, x: Tensor, states: Sequence[Tensor], w: Tensor, lengths: Tensor | None) -> Any:
        """The last two outputs are cuDNN's scratch memory in MindSpore, and zeros here."""
        if x.dtype not in (mstype.float16, mstype.float32):
            raise TypeError(f"{self.name} takes float16 or float32, got {x.dtype}")
        layers = self._stack.shapes()
        shapes = [one for each in layers for one in each[:2]]
        shapes += [one for each in layers for one in each[2:]]
        sizes = list(map(math.prod, shapes))
        if w.size != sum(sizes):
            raise ValueError(f"{self.name}: w must have {sum(sizes)} elements, got {w.shape}")
        flat = op("SplitV", w.reshape(-1), size_splits=sizes, split_dim=0, num_split=len(sizes))
        parts = [part.reshape(shape) for part, shape in zip(flat, shapes, strict=True)]
        count = 2 * len(layers)
        weights = [parts[i : i + 2] + parts[count + i : count + i + 2] for i in range(0, count, 2)]
        scratch = Tensor([[0]], x.dtype)
        return *self._stack.run(x, states, weights, lengths, self._dropped), scratch, scratch


class LSTM(_Packed):
    _kind = _recurrent.LSTM

    def __call__(
        self, x: Tensor, h: Tensor, c: Tensor, w: Tensor, seq_lengths: Tensor | None = None
    ) -> Any:
        return self._run(x, (h, c), w, seq_lengths)


class CudnnGRU(_Packed):
    _kind = _recurrent.GRU

    def __call__(self, x: Tensor, h: Tensor, w: Tensor, seq_lengths: Tensor | None = None) -> Any:
        return self._run(x, (h,), w, seq_lengths)


LSTMV2, GRUV2 = LSTM, CudnnGRU
