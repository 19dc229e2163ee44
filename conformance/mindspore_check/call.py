"""One call of an op, and what MindSpore may answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Union

import numpy as np

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, *FLOATS]
DTYPES = ["bool", *NUMBERS]
INDICES = ["int16", "int32", "int64"]


@dataclass(frozen=True)
class Tensor:
    """NumPy has no bfloat16, so such an array is float32."""

    array: np.ndarray
    dtype: str

    @staticmethod
    def of(values: np.ndarray, dtype: str) -> Tensor:
        """`values`, rounded to nearest even if `dtype` is a float."""
        with np.errstate(over="ignore"):
            array = np.array(values, "float32" if dtype == "bfloat16" else dtype, order="C")
        if dtype == "bfloat16":
            bits = array.reshape(-1).view(np.uint32)
            bits[:] = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return Tensor(array, dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class Call:
    """In opserve's spelling."""

    op: str
    inputs: list[Tensor]
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def dtypes(self) -> set[str]:
        return {tensor.dtype for tensor in self.inputs}

    def __str__(self) -> str:
        attrs = [f"{name}={value!r}" for name, value in self.attrs.items()]
        return f"{self.op}({', '.join([*map(str, self.inputs), *attrs])})"


@dataclass(frozen=True)
class Outputs:
    tensors: list[Tensor]
    restated: bool = False  # Whether they come from an equivalent call.


@dataclass(frozen=True)
class Refusal:
    """The call breaks one of MindSpore's rules."""

    message: str


@dataclass(frozen=True)
class Unable:
    """MindSpore has no CPU kernel for the call, or crashed on it."""

    message: str


Answer = Union[Outputs, Refusal, Unable]


def column_of(answers: list[Answer]) -> str:
    """The report's name for agreeing with these answers, of which a refusal is the last."""
    if isinstance(answers[-1], Refusal):
        return "refused"
    is_restated = any(isinstance(answer, Outputs) and answer.restated for answer in answers)
    return "restated" if is_restated else "agree"
