"""Cells that put a loss on a network, and train it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, mstype
from opserve.mindspore._gradients import Linearized, map_tensors
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.nn.optim.optimizer import Optimizer
from opserve.mindspore.ops.function.grad_func import GradOperation, jvp, vjp


class WithLossCell(Cell):
    def __init__(self, backbone: Cell, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone
        self._loss_fn = loss_fn

    def construct(self, data: Any, label: Any) -> Any:
        return self._loss_fn(self._backbone(data), label)

    @property
    def backbone_network(self) -> Cell:
        return self._backbone


class WithEvalCell(WithLossCell):
    def __init__(self, network: Cell, loss_fn: Cell, add_cast_fp32: bool = False) -> None:
        super().__init__(network, loss_fn)
        self.add_cast_fp32 = add_cast_fp32

    def construct(self, data: Any, label: Any) -> Any:
        outputs = self._backbone(data)
        if self.add_cast_fp32:
            outputs = outputs.astype(mstype.float32)
            label = label.astype(mstype.float32) if label.dtype.is_floating else label
        return self._loss_fn(outputs, label), outputs, label


class TrainOneStepCell(Cell):
    """Gives the loss from before the step. `sens` scales the gradients."""

    def __init__(
        self,
        network: Cell,
        optimizer: Optimizer,
        sens: float | None = None,
        return_grad: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network = network.set_grad()
        self.optimizer = optimizer
        self.weights = optimizer.parameters
        self.sens = 1.0 if sens is None else sens
        self.return_grad = return_grad
        # For subclasses that write their own step.
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_reducer: Callable[[Any], Any] = lambda gradients: gradients
        self.reducer_flag = False

    def construct(self, *inputs: Any) -> Any:
        call = Linearized(self.network, inputs, {}, (), self.weights)
        _, gradients = call.gradients(map_tensors(lambda _: self.sens, call.result))
        self.optimizer(self.grad_reducer(gradients))
        if self.return_grad:
            return call.result, {x.name: dx for x, dx in zip(self.weights, gradients, strict=True)}
        return call.result


class ParameterUpdate(Cell):
    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        self._param.set_data(x)
        return x


class Jvp(Cell):
    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__()
        self.fn = fn

    def construct(self, *args: Any) -> Any:
        return jvp(self.fn, args[:-1], args[-1])


class Vjp(Jvp):
    def construct(self, *args: Any) -> Any:
        result, pullback = vjp(self.fn, *args[:-1])
        gradients = pullback(args[-1])
        return result, gradients[0] if len(gradients) == 1 else gradients
