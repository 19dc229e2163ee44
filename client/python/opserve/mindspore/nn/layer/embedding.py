"""Tables of vectors. An index out of range gives zeros."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Parameter, Tensor, initializer, mstype, unsupported
from opserve.mindspore._shapes import check_int, run
from opserve.mindspore.nn.cell import Cell


class _Table(Cell):
    def __init__(
        self, vocab_size: int, embedding_size: int, init: Any, dtype: Any, zero_row: int | None
    ) -> None:
        super().__init__()
        self.vocab_size = check_int(vocab_size, "vocab_size", 1)
        self.embedding_size = check_int(embedding_size, "embedding_size", 1)
        table = initializer(init, (vocab_size, embedding_size), dtype).copy()
        if zero_row is not None:
            if check_int(zero_row, "padding_idx", 0) >= vocab_size:
                raise ValueError(f"padding_idx must be in [0, {vocab_size}), got {zero_row}")
            table[zero_row] = 0
        self.embedding_table = Parameter(table, name="embedding_table")


class Embedding(_Table):
    """`use_one_hot` is a way to compute the same rows, so it changes nothing."""

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = mstype.float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__(vocab_size, embedding_size, embedding_table, dtype, padding_idx)
        if not isinstance(use_one_hot, bool):
            raise TypeError(f"use_one_hot must be a bool, got {use_one_hot!r}")
        self.use_one_hot, self.dtype, self.padding_idx = use_one_hot, dtype, padding_idx

    def construct(self, ids: Tensor) -> Tensor:
        return run("EmbeddingLookup", self.embedding_table, ids)


class EmbeddingLookup(_Table):
    """The table is whole on the server and has a dense gradient, whatever `target` and `sparse`."""

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: Any = None,
        max_norm: float | None = None,
        sparse: bool = True,
        vocab_cache_size: int = 0,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__(vocab_size, embedding_size, param_init, dtype, None)
        if target not in ("CPU", "DEVICE"):
            raise ValueError(f'target must be "CPU" or "DEVICE", got {target!r}')
        if slice_mode != "batch_slice" or manual_shapes is not None or vocab_cache_size:
            raise unsupported("EmbeddingLookup's slice_mode, manual_shapes and vocab_cache_size")
        self.target, self.sparse, self.max_norm = target, sparse, max_norm

    def construct(self, indices: Tensor) -> Tensor:
        rows = run("EmbeddingLookup", self.embedding_table, indices)
        if self.max_norm is None:
            return rows
        squares = run("ReduceSum", rows * rows, axis=-1, keep_dims=True)
        return rows * self.max_norm / run("Sqrt", run("Maximum", squares, self.max_norm**2))
