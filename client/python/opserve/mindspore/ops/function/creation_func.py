"""Functions that make a tensor from a few numbers."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, mstype
from opserve.mindspore._shapes import check_int, check_tensor, run

_LONGEST = 2**31 - 1
_COUNTED = (mstype.int32, mstype.int64, mstype.float32, mstype.float64)  # A later one wins.

range = function_of("Range", "start", "end", "step")


def zeros(size: Any, dtype: Any = None) -> Tensor:
    return run("Zeros", shape=size, dtype=dtype)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return run("Ones", shape=shape, dtype=dtype)


def zeros_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return as_tensor(run("ZerosLike", check_tensor(input)), dtype)


def ones_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    return as_tensor(run("OnesLike", check_tensor(input)), dtype)


def fill(type: Any, shape: Any, value: Any) -> Tensor:
    return run("FillV2", as_tensor(value, type), shape=shape)


def fills(x: Tensor, value: Any) -> Tensor:
    return fill(check_tensor(x, "x").dtype, x.shape, value)


def full(size: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """As in MindSpore, the default is int64 whatever the value."""
    if not isinstance(size, list | tuple):
        raise TypeError(f"size must be a list or a tuple, got {size!r}")
    return fill(mstype.int64 if dtype is None else dtype, size, fill_value)


def full_like(input: Tensor, fill_value: Any, *, dtype: Any = None) -> Tensor:
    shape = check_tensor(input).shape
    return fill(input.dtype if dtype is None else dtype, shape, fill_value)


def eye(n: int, m: int | None = None, dtype: Any = None) -> Tensor:
    return run("Eye", n=n, m=n if m is None else m, dtype=dtype)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Tensor:
    bounds = (0, start, step) if end is None else (start, end, step)
    given = {as_tensor(bound).dtype for bound in bounds}
    if not given <= set(_COUNTED):
        raise TypeError(f"arange takes numbers of 32 or 64 bits, got {bounds}")
    own = max(given, key=_COUNTED.index)
    if own is mstype.float32 and dtype is mstype.float64:
        own = dtype
    return as_tensor(run("Range", *(as_tensor(x, own) for x in bounds), maxlen=_LONGEST), dtype)


def _ends(start: Any, end: Any) -> tuple[Tensor, Tensor]:
    dtype = next((x.dtype for x in (start, end) if isinstance(x, Tensor)), mstype.float32)
    first, last = (x if isinstance(x, Tensor) else Tensor(x, dtype) for x in (start, end))
    return first, last


def linspace(start: Any, end: Any, steps: Any) -> Tensor:
    return run("LinSpace", *_ends(start, end), num=steps)


def logspace(
    start: Any, end: Any, steps: int, base: int = 10, *, dtype: Any = mstype.float32
) -> Tensor:
    return run("LogSpace", *_ends(start, end), steps=steps, base=base, dtype=dtype)


def one_hot(
    indices: Tensor, depth: int, on_value: Any = 1, off_value: Any = 0, axis: int = -1
) -> Tensor:
    on = as_tensor(on_value)
    off = off_value if isinstance(off_value, Tensor) else Tensor(off_value, on.dtype)
    return run("OneHot", check_tensor(indices, "indices"), on, off, depth=depth, axis=axis)


def sequence_mask(lengths: Tensor, maxlen: int | None = None) -> Tensor:
    if maxlen is None:
        return run("SequenceMask", lengths, maxlen=run("ReduceMax", lengths))
    return run("SequenceMask", lengths, maxlen=check_int(maxlen, "maxlen", 1))


def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = mstype.int64) -> Tensor:
    return run("TrilIndices", row=row, col=col, offset=offset, dtype=dtype)


def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = mstype.int64) -> Tensor:
    return run("TriuIndices", row=row, col=col, offset=offset, dtype=dtype)
