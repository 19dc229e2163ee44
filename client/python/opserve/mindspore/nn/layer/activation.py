"""Activations as layers."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Parameter, Primitive, Tensor, as_tensor, mstype, op
from opserve.mindspore._operands import checked
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.ops.function import activation_func as functions


def _number(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return value


class _OneOp(Cell):
    """Runs the op `_op`, with the attributes `_settings`."""

    _op: str

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings)
        self._settings = tuple(settings)

    def construct(self, x: Tensor) -> Any:
        return op(self._op, checked(x), **{name: getattr(self, name) for name in self._settings})


class ReLU(_OneOp):
    _op = "ReLU"


class ReLU6(_OneOp):
    _op = "ReLU6"


class SeLU(_OneOp):
    _op = "SeLU"


class SiLU(_OneOp):
    _op = "SiLU"


class Tanh(_OneOp):
    _op = "Tanh"


class Sigmoid(_OneOp):
    _op = "Sigmoid"


class Softsign(_OneOp):
    _op = "Softsign"


class HSwish(_OneOp):
    _op = "HSwish"


class HSigmoid(_OneOp):
    _op = "HSigmoid"


class Mish(_OneOp):
    _op = "Mish"


class FastGelu(_OneOp):
    _op = "FastGeLU"


class ELU(_OneOp):
    _op = "Elu"

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha=alpha)


class CELU(_OneOp):
    _op = "CeLU"

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha=alpha)


class SoftShrink(_OneOp):
    _op = "SoftShrink"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)


class HShrink(_OneOp):
    _op = "HShrink"

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(lambd=lambd)


class Softmax(_OneOp):
    _op = "Softmax"

    def __init__(self, axis: int = -1) -> None:
        super().__init__(axis=axis)


class LogSoftmax(_OneOp):
    _op = "LogSoftmax"

    def __init__(self, axis: int = -1) -> None:
        super().__init__(axis=axis)


class LogSigmoid(Cell):
    def construct(self, x: Tensor) -> Any:
        return functions.logsigmoid(x)


class Tanhshrink(Cell):
    def construct(self, x: Tensor) -> Any:
        return functions.tanhshrink(x)


class Softmin(Cell):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor) -> Any:
        return functions.softmin(x, self.axis)


class GLU(Cell):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor) -> Any:
        return functions.glu(x, self.axis)


class LeakyReLU(Cell):
    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = _number("alpha", alpha)

    def construct(self, x: Tensor) -> Any:
        return functions.leaky_relu(x, self.alpha)


class RReLU(Cell):
    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3) -> None:
        super().__init__()
        self.lower = _number("lower", lower)
        self.upper = _number("upper", upper)

    def construct(self, x: Tensor) -> Any:
        return functions.rrelu(x, self.lower, self.upper)


class Hardtanh(Cell):
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        self.min_val = _number("min_val", min_val)
        self.max_val = _number("max_val", max_val)

    def construct(self, x: Tensor) -> Any:
        return functions.hardtanh(x, self.min_val, self.max_val)


class Threshold(Cell):
    def __init__(self, threshold: float, value: float) -> None:
        super().__init__()
        self.threshold = _number("threshold", threshold)
        self.value = _number("value", value)

    def construct(self, x: Tensor) -> Any:
        return functions.threshold(x, self.threshold, self.value)


class GELU(Cell):
    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        if not isinstance(approximate, bool):
            raise TypeError(f"approximate must be a bool, got {approximate!r}")
        self.approximate = approximate

    def construct(self, x: Tensor) -> Any:
        return functions.gelu(x, "tanh" if self.approximate else "none")


class Softmax2d(Cell):
    def construct(self, x: Tensor) -> Any:
        if x.ndim not in (3, 4):
            raise ValueError(f"Softmax2d takes 3 or 4 axes, got the shape {x.shape}")
        return functions.softmax(x, -3)


class PReLU(Cell):
    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        weight = as_tensor([w] * channel if isinstance(w, float) else w, mstype.float32)
        if channel < 1 or weight.shape != (channel,):
            raise ValueError(f"w must be a float or one for each of {channel} channels, got {w!r}")
        self.w = Parameter(weight, name="a")

    def construct(self, x: Tensor) -> Any:
        return functions.prelu(x, as_tensor(self.w, x.dtype))


_BY_NAME: dict[str, type[Cell]] = {
    "fast_gelu": FastGelu,
    **{
        cell.__name__.lower(): cell
        for cell in (
            *(Softmin, Softmax, Softmax2d, LogSoftmax, ReLU, ReLU6, RReLU, SiLU, Tanh, Tanhshrink),
            *(Hardtanh, GELU, ELU, CELU, SeLU, Sigmoid, Softsign, PReLU, LeakyReLU, HSwish),
            *(HSigmoid, LogSigmoid, SoftShrink, HShrink, Mish, GLU),
        )
    },
}


def get_activation(name: Any, prim_name: str | None = None) -> Any:
    """The layer of a name such as "relu". A Cell, a Primitive or None stays as it is."""
    if name is None or isinstance(name, Cell | Primitive):
        return name
    if not isinstance(name, str):
        raise TypeError(f"an activation is a name, a Cell or a Primitive, got {name!r}")
    if name not in _BY_NAME:
        raise KeyError(
            f"{prim_name or 'get_activation'}: {name!r} is none of {', '.join(_BY_NAME)}"
        )
    return _BY_NAME[name]()
