"""Factorisations, solves and determinants."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, function_of, method, op

inverse = method(function_of("MatrixInverse", "input"))
det = matrix_determinant = method(function_of("MatrixDeterminant", "input"))
slogdet = log_matrix_determinant = method(function_of("LogMatrixDeterminant", "input"))
matrix_solve = function_of("MatrixSolve", "matrix", "rhs", adjoint=False)
cholesky = method(function_of("Cholesky", "input_x", upper=False))
cholesky_inverse = method(function_of("CholeskyInverse", "input_x", upper=False))
cholesky_solve = method(function_of("CholeskySolve", "input", "input2", upper=False))
geqrf = method(function_of("Geqrf", "input"))
orgqr = method(function_of("Orgqr", "input", "input2"))
ormqr = method(function_of("Ormqr", "input", "tau", "other", left=True, transpose=False))


@method
def logdet(input: Tensor) -> Any:
    sign, size = slogdet(input)
    return size + op("Log", sign)


def qr(input: Tensor, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode must be 'reduced' or 'complete', got {mode!r}")
    return op("Qr", input, full_matrices=mode == "complete")


@method
def svd(input: Tensor, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    factors = op("Svd", input, full_matrices=full_matrices, compute_uv=compute_uv)
    return factors if compute_uv else factors[0]
