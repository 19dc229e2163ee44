"""MindSpore's exception types, which are Python's own."""

from __future__ import annotations

from opserve import errors

_TYPES: dict[str, type[Exception]] = {
    "DTYPE_MISMATCH": TypeError,
    "INDEX_OUT_OF_RANGE": RuntimeError,
}


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"opserve lacks {what}")


def translated(error: errors.Error) -> Exception:
    """What MindSpore raises for such a fault."""
    if isinstance(error, errors.UnknownOpError):
        return unsupported(f"the op {error.op}")
    usual = ValueError if isinstance(error, errors.InvalidArgumentError) else RuntimeError
    return _TYPES.get(error.reason, usual)(str(error))
