"""Primitives that need no op of the server's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opserve.mindspore._core import Primitive, Tensor, mstype
from opserve.mindspore._graph import forbid_replay


def _tensor(primitive: Primitive, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{primitive.name} takes a Tensor, got {type(value).__name__}")
    return value


class Shape(Primitive):
    def __call__(self, input_x: Tensor) -> tuple[int, ...]:
        return _tensor(self, input_x).shape


class TensorShape(Primitive):
    def __call__(self, input_x: Tensor) -> Tensor:
        return Tensor(_tensor(self, input_x).shape, mstype.int64)


class DynamicShape(TensorShape):
    def __init__(self, dtype: int = 9) -> None:
        self.dtype = dtype


class Rank(Primitive):
    def __call__(self, input_x: Tensor) -> int:
        return _tensor(self, input_x).ndim


class Size(Primitive):
    def __call__(self, input_x: Tensor) -> int:
        return _tensor(self, input_x).size


class DType(Primitive):
    def __call__(self, input_x: Tensor) -> mstype.Type:
        return _tensor(self, input_x).dtype


class Depend(Primitive):
    """Effects already happen in the order of the code."""

    def __call__(self, value: Any, expr: Any) -> Any:
        return value


class GpuConvertToDynamicShape(Primitive):
    """It hides sizes from MindSpore's compiler. Here a graph is recorded for each set of sizes."""

    def __call__(self, input: Tensor) -> Tensor:
        return Tensor(_tensor(self, input))


class ConvertToDynamic(GpuConvertToDynamicShape):
    def __init__(self, is_dynamic_rank: bool = False) -> None:
        self.is_dynamic_rank = is_dynamic_rank


class Print(Primitive):
    def __call__(self, *input_x: Any) -> None:
        forbid_replay()
        for x in input_x:
            print(repr(Tensor(x)) if isinstance(x, Tensor) else x)


class Assert(Primitive):
    def __init__(self, summarize: int = 3) -> None:
        self.summarize = summarize

    def __call__(self, condition: Any, input_data: Any) -> None:
        if not condition:
            shown = [np.ravel(x)[: self.summarize].tolist() for x in input_data]
            raise RuntimeError(f"assert failed, with the data {shown}")


class PyFunc(Primitive):
    """Calls a function of NumPy arrays in this process. Nothing passes it to a gradient."""

    def __init__(
        self,
        fn: Callable[..., Any],
        in_types: Sequence[mstype.Type],
        in_shapes: Sequence[Sequence[int]],
        out_types: Sequence[mstype.Type],
        out_shapes: Sequence[Sequence[int]],
        stateful: bool = True,
    ) -> None:
        self.fn, self.out_types, self.out_shapes = fn, out_types, out_shapes

    def __call__(self, input_x: Sequence[Tensor]) -> tuple[Tensor, ...]:
        forbid_replay()
        result = self.fn(*(_tensor(self, x).asnumpy() for x in input_x))
        arrays = () if result is None else result if isinstance(result, tuple) else (result,)
        shapes = [np.shape(array) for array in arrays]
        if shapes != list(map(tuple, self.out_shapes)):
            raise ValueError(f"PyFunc: out_shapes is {self.out_shapes}, but fn gave {shapes}")
        return tuple(map(Tensor, arrays, self.out_types))


class Partial(Primitive):
    def __call__(self, func: Callable[..., Any], *args: Any) -> Callable[..., Any]:
        return functools.partial(func, *args)


class MakeTuple(Primitive):
    def __call__(self, *args: Any) -> tuple[Any, ...]:
        return args


class TupleToArray(Primitive):
    def __call__(self, input_x: tuple[Any, ...]) -> Tensor:
        if not isinstance(input_x, tuple) or len({type(x) for x in input_x}) > 1:
            raise TypeError(f"TupleToArray takes a tuple of numbers of one type, got {input_x!r}")
        if not input_x:
            raise ValueError("TupleToArray takes at least one number")
        return Tensor(input_x, mstype.int32 if isinstance(input_x[0], int) else mstype.float32)


class ScalarToTensor(Primitive):
    def __call__(self, input_x: float, dtype: mstype.Type = mstype.float32) -> Tensor:
        if not isinstance(input_x, int | float):
            raise TypeError(f"ScalarToTensor takes a number, got {type(input_x).__name__}")
        return Tensor(input_x, dtype)
