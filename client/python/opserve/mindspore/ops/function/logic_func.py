"""Comparisons, logic and choices."""

from __future__ import annotations

import math
from typing import Any

from opserve.mindspore._core import Tensor, as_tensor, function_of, method, mstype, op
from opserve.mindspore._operands import checked

equal = eq = method(function_of("Equal", "input", "other"))
not_equal = ne = method(function_of("NotEqual", "input", "other"))
less = lt = method(function_of("Less", "input", "other"))
less_equal = le = method(function_of("LessEqual", "input", "other"))
greater = gt = method(function_of("Greater", "input", "other"))
greater_equal = ge = method(function_of("GreaterEqual", "input", "other"))
tensor_lt = function_of("Less", "x", "y")
tensor_le = function_of("LessEqual", "x", "y")
tensor_gt = function_of("Greater", "x", "y")
tensor_ge = function_of("GreaterEqual", "x", "y")
approximate_equal = method(function_of("ApproximateEqual", "x", "y", tolerance=1e-5))
isclose = method(function_of("IsClose", "input", "other", rtol=1e-5, atol=1e-8, equal_nan=False))
isnan = method(function_of("IsNan", "input"))
isinf = method(function_of("IsInf", "input"))
isfinite = method(function_of("IsFinite", "x"))
select = function_of("Select", "cond", "x", "y")
where = function_of("Select", "condition", "x", "y")


def _logical(name: str, *operands: Any) -> Any:
    return op(name, *(as_tensor(x, mstype.bool_) for x in operands))


@method
def logical_not(input: Tensor) -> Any:
    return _logical("LogicalNot", input)


@method
def logical_and(input: Any, other: Any) -> Any:
    return _logical("LogicalAnd", input, other)


@method
def logical_or(input: Any, other: Any) -> Any:
    return _logical("LogicalOr", input, other)


@method
def logical_xor(input: Any, other: Any) -> Any:
    return _logical("LogicalXor", input, other)


@method
def isposinf(input: Tensor) -> Any:
    return equal(checked(input), math.inf)


@method
def isneginf(input: Tensor) -> Any:
    return equal(checked(input), -math.inf)


@method
def is_floating_point(input: Tensor) -> bool:
    return checked(input).dtype.is_floating
