"""Products, norms and statistics as layers."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, mstype, op
from opserve.mindspore._operands import in_dtype
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import norm_func, product_func, reduce_func


def _transposed(x: Tensor, is_wanted: bool) -> Any:
    if not is_wanted or x.ndim < 2:
        return x
    return x.swapaxes(-1, -2)


class MatMul(Cell):
    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1, self.transpose_x2 = transpose_x1, transpose_x2

    def construct(self, x1: Tensor, x2: Tensor) -> Any:
        return product_func.matmul(
            _transposed(x1, self.transpose_x1), _transposed(x2, self.transpose_x2)
        )


class _Reduction(Cell):
    def __init__(self, axis: Any = None, keep_dims: bool | None = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = axis, bool(keep_dims)


class Norm(_Reduction):
    def construct(self, x: Tensor) -> Any:
        return norm_func.vector_norm(x, 2, self.axis, self.keep_dims)


class ReduceLogSumExp(_Reduction):
    def construct(self, x: Tensor) -> Any:
        return reduce_func.logsumexp(x, self.axis, self.keep_dims)


class Moments(_Reduction):
    def construct(self, x: Tensor) -> Any:
        return reduce_func.var_mean(x, self.axis, 0, self.keep_dims)[::-1]


class ClipByNorm(Cell):
    def __init__(self, axis: Any = None) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor, clip_norm: Tensor) -> Any:
        x = in_dtype(x, mstype.float32)
        return (
            x * clip_norm / op("Maximum", norm_func.vector_norm(x, 2, self.axis, True), clip_norm)
        )


class CosineSimilarity(Cell):
    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def construct(self, x1: Tensor, x2: Tensor) -> Any:
        return norm_func.cosine_similarity(x1, x2, self.dim, self.eps)


class L1Regularizer(Cell):
    def __init__(self, scale: float) -> None:
        super().__init__()
        if not 0 < scale < float("inf"):
            raise ValueError(f"scale must be positive and finite, got {scale}")
        self.scale = scale

    def construct(self, weights: Tensor) -> Any:
        return self.scale * reduce_func.sum(abs(weights))
