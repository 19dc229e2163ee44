"""Functions on the diagonals and the triangles of matrices."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method
from opserve.mindspore._shapes import check_int, check_tensor, run
from opserve.mindspore.ops.function import shape_func

tril = method(function_of("Tril", "input", diagonal=0))
triu = method(function_of("Triu", "input", diagonal=0))
diag = method(function_of("Diag", "input"))
diag_part = function_of("DiagPart", "input")
trace = function_of("Trace", "input")
matrix_band_part = function_of("MatrixBandPart", "x", "lower", "upper")


def matrix_diag(
    x: Tensor,
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    fill = as_tensor(padding_value, check_tensor(x, "x").dtype)
    return run("MatrixDiagV3", x, fill, k=k, num_rows=num_rows, num_cols=num_cols, align=align)


def matrix_diag_part(
    x: Tensor, k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    fill = as_tensor(padding_value, check_tensor(x, "x").dtype)
    return run("MatrixDiagPartV3", x, fill, k=k, align=align)


def matrix_set_diag(x: Tensor, diagonal: Tensor, k: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    return run("MatrixSetDiagV3", x, diagonal, k=k, align=align)


def _has_diagonal(matrices: Tensor, offset: int) -> bool:
    return -matrices.shape[-2] < check_int(offset, "offset") < matrices.shape[-1]


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = shape_func.movedim(input, (dim1, dim2), (-2, -1))
    if _has_diagonal(matrices, offset):
        return matrix_diag_part(matrices, offset)
    return matrix_diag_part(matrices[..., :0])


@method
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    matrices = shape_func.movedim(input, (dim1, dim2), (-2, -1))
    if src.size == 0 and not _has_diagonal(matrices, offset):
        return input.copy()
    result = matrix_set_diag(matrices, as_tensor(src, input.dtype), offset)
    return shape_func.movedim(result, (-2, -1), (dim1, dim2))


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    matrices = matrix_diag(input, check_int(offset, "offset"))
    return shape_func.movedim(matrices, (-2, -1), (dim1, dim2))


@method
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return diag_embed(shape_func.ravel(input), offset)
