"""Layers that rearrange their input, and have no parameters."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, mstype
from opserve.mindspore._shapes import axis_in, check_int, check_ints, check_tensor, run, with_size
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import block_func, creation_func, diagonal_func, shape_func


class Identity(Cell):
    def construct(self, x: Any) -> Any:
        return x


class Flatten(Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        first = axis_in(max(check_tensor(x, "x").ndim, 1), self.start_dim, "start_dim")
        return shape_func.flatten(x, start_dim=first, end_dim=self.end_dim)


class Unflatten(Cell):
    def __init__(self, axis: int, unflattened_size: Any) -> None:
        super().__init__()
        self.axis = check_int(axis, "axis")
        self.unflattened_size = check_ints(unflattened_size, "unflattened_size")

    def construct(self, input_x: Tensor) -> Tensor:
        axis = axis_in(input_x.ndim, self.axis)
        return run("Reshape", input_x, shape=with_size(input_x.shape, axis, *self.unflattened_size))


class OneHot(Cell):
    def __init__(
        self,
        axis: int = -1,
        depth: int = 1,
        on_value: float = 1.0,
        off_value: float = 0.0,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.axis, self.depth, self.dtype = axis, depth, dtype
        self.on_value, self.off_value = on_value, off_value

    def construct(self, indices: Tensor) -> Tensor:
        on = Tensor(self.on_value, self.dtype)
        return creation_func.one_hot(indices, self.depth, on, self.off_value, self.axis)


def _channels_first(values: Any, name: str) -> tuple[int, ...]:
    sizes = check_ints(values, name, 1)
    if len(sizes) != 4 or sizes[0] != 1 or sizes[3] != 1:
        raise ValueError(f"{name} must be (1, rows, columns, 1), got {values}")
    return (1, 1, *sizes[1:3])


class Unfold(Cell):
    def __init__(self, ksizes: Any, strides: Any, rates: Any, padding: str = "valid") -> None:
        super().__init__()
        given = {"ksizes": ksizes, "strides": strides, "rates": rates}
        self.window = {name: _channels_first(values, name) for name, values in given.items()}
        self.padding = padding

    def construct(self, input_x: Tensor) -> Tensor:
        return run("ExtractImagePatches", input_x, padding=self.padding, **self.window)


class Roll(Cell):
    def __init__(self, shift: Any, axis: Any) -> None:
        super().__init__()
        self.shift, self.axis = check_ints(shift, "shift"), check_ints(axis, "axis")

    def construct(self, input_x: Tensor) -> Tensor:
        return shape_func.roll(input_x, self.shift, self.axis)


class Tril(Cell):
    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return run("Tril", x, diagonal=k)


class Triu(Cell):
    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return run("Triu", x, diagonal=k)


class MatrixDiag(Cell):
    def construct(self, input_x: Tensor) -> Tensor:
        return diagonal_func.matrix_diag(input_x)


class MatrixDiagPart(Cell):
    def construct(self, input_x: Tensor) -> Tensor:
        return diagonal_func.matrix_diag_part(input_x)


class MatrixSetDiag(Cell):
    def construct(self, input_x: Tensor, diagonal: Tensor) -> Tensor:
        return diagonal_func.matrix_set_diag(input_x, diagonal)


class PixelShuffle(Cell):
    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return block_func.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Cell):
    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return block_func.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Cell):
    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = check_int(groups, "groups", 1)

    def construct(self, x: Tensor) -> Tensor:
        return block_func.channel_shuffle(x, self.groups)
