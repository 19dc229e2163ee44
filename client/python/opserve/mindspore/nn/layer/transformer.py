"""Attention, and the layers of a transformer."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, initializer, mstype, op, unsupported
from opserve.mindspore.common.initializer import XavierUniform
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.nn.layer.activation import GELU, get_activation
from opserve.mindspore.nn.layer.dense import Dense
from opserve.mindspore.nn.layer.dropout import Dropout
from opserve.mindspore.nn.layer.normalization import LayerNorm


class MultiheadAttention(Cell):
    """Where a bool mask is true, a key is not attended to. A float mask is added to the scores."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: mstype.Type = mstype.float32,
    ) -> None:
        super().__init__()
        if add_bias_kv or add_zero_attn:
            raise unsupported("MultiheadAttention's add_bias_kv and add_zero_attn")
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} must be a multiple of num_heads {num_heads}")
        self.embed_dim, self.num_heads, self.batch_first = embed_dim, num_heads, batch_first

        def weight(rows: int, columns: int) -> Parameter:
            return Parameter(initializer(XavierUniform(), (rows, columns), dtype))

        widths = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.in_proj_weight = weight(3 * embed_dim, embed_dim) if len(set(widths)) == 1 else None
        if self.in_proj_weight is None:
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
                weight(embed_dim, width) for width in widths
            )
        self.in_proj_bias = Parameter(initializer(0, 3 * embed_dim, dtype)) if has_bias else None
        self.out_proj = Dense(embed_dim, embed_dim, has_bias=has_bias, dtype=dtype)
        self.drop = Dropout(p=float(dropout))

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            shapes = query.shape, key.shape, value.shape
            raise ValueError(f"query, key and value must all have rank 2 or 3, got {shapes}")
        q, k, v = self._heads(query, key, value)
        batch, heads, length, width = q.shape
        scores = op("BatchMatMul", q / math.sqrt(width), k, transpose_b=True)
        if attn_mask is not None:
            is_per_head = attn_mask.ndim == 3
            scores = _masked(scores, attn_mask.reshape(scores.shape) if is_per_head else attn_mask)
        if key_padding_mask is not None:
            scores = _masked(scores, key_padding_mask.reshape(batch, 1, 1, k.shape[2]))
        weights = self.drop(op("Softmax", scores))
        joined = op("BatchMatMul", weights, v).swapaxes(1, 2).reshape(batch, length, heads * width)
        output = self.out_proj(joined)
        if average_attn_weights:
            weights = op("ReduceMean", weights, axis=1)
        if query.ndim == 2:
            output, weights = output[0], weights[0]
        elif not self.batch_first:
            output = output.swapaxes(0, 1)
        return (output, weights) if need_weights else (output,)

    def _heads(self, *inputs: Tensor) -> list[Tensor]:
        """Each projected, as [batch, head, position, feature]."""
        if self.in_proj_weight is None:
            weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        else:
            weights = op("Split", self.in_proj_weight, output_num=3)
        bias = self.in_proj_bias
        biases = [None] * 3 if bias is None else op("Split", bias, output_num=3)
        found = []
        for x, weight, shift in zip(inputs, weights, biases, strict=True):
            x = x[None] if x.ndim == 2 else x if self.batch_first else x.swapaxes(0, 1)
            split = (*x.shape[:2], self.num_heads, self.embed_dim // self.num_heads)
            found.append(op("Dense", x, weight, shift).reshape(split).swapaxes(1, 2))
        return found


def _masked(scores: Tensor, mask: Tensor) -> Any:
    if mask.dtype.is_bool:
        return scores.masked_fill(mask, -math.inf)
    if not mask.dtype.is_floating:
        raise TypeError(f"a mask holds bools or floats, got {mask.dtype}")
    return scores + mask.astype(scores.dtype)


class TransformerEncoderLayer(Cell):
    _has_cross_attention = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: mstype.Type = mstype.float32,
    ) -> None:
        super().__init__()

        def attention() -> Cell:
            return MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, dtype=dtype)

        def norm() -> Cell:
            return LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)

        self.self_attn = attention()
        if self._has_cross_attention:
            self.multihead_attn = attention()
        self.dense1 = Dense(d_model, dim_feedforward, dtype=dtype)
        self.dense2 = Dense(dim_feedforward, d_model, dtype=dtype)
        self.norm1, self.norm2 = norm(), norm()
        if self._has_cross_attention:
            self.norm3 = norm()
        self.dropout = Dropout(p=float(dropout))
        self.activation: Any = activation
        if isinstance(activation, str):
            # Here "gelu" is the exact one.
            self.activation = GELU(False) if activation == "gelu" else get_activation(activation)
        self.norm_first = norm_first

    def _residual(self, x: Tensor, norm: Cell, block: Callable[[Tensor], Any]) -> Any:
        if self.norm_first:
            return x + self.dropout(block(norm(x)))
        return norm(x + self.dropout(block(x)))

    def _attend_to_self(self, x: Tensor, mask: Tensor | None, padding: Tensor | None) -> Any:
        return self._residual(
            x, self.norm1, lambda y: self.self_attn(y, y, y, padding, False, mask)[0]
        )

    def _feed_forward(self, x: Tensor) -> Any:
        return self.dense2(self.dropout(self.activation(self.dense1(x))))

    def construct(self, src: Tensor, src_mask: Any = None, src_key_padding_mask: Any = None) -> Any:
        x = self._attend_to_self(src, src_mask, src_key_padding_mask)
        return self._residual(x, self.norm2, self._feed_forward)


class TransformerDecoderLayer(TransformerEncoderLayer):
    _has_cross_attention = True

    def construct(  # type: ignore[override]
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
    ) -> Any:
        def attend_to_memory(x: Tensor) -> Any:
            padding = memory_key_padding_mask
            return self.multihead_attn(x, memory, memory, padding, False, memory_mask)[0]

        x = self._attend_to_self(tgt, tgt_mask, tgt_key_padding_mask)
        x = self._residual(x, self.norm2, attend_to_memory)
        return self._residual(x, self.norm3, self._feed_forward)
