"""The optimisers. Each keeps its state in Parameters, and steps with one of the server's ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, alias, mstype, unsupported
from opserve.mindspore.nn.optim.optimizer import Optimizer


def _scalar(name: str, value: float) -> Parameter:
    return Parameter(Tensor(value, mstype.float32), name, requires_grad=False)


def _not_negative(**values: float) -> None:
    for name, value in values.items():
        if value < 0:
            raise ValueError(f"{name} must not be negative, got {value}")


def _check_betas(beta1: float, beta2: float, eps: float) -> None:
    if not (0 < beta1 < 1 and 0 < beta2 < 1 and eps > 0):
        raise ValueError(f"betas must be in (0, 1) and eps positive, got {beta1}, {beta2}, {eps}")


class Momentum(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        momentum: float,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(momentum=momentum)
        self.momentum = _scalar("momentum", momentum)
        self.moments = self.parameters.clone("moments", "zeros")
        self.opt = alias("ApplyMomentum")(use_nesterov=use_nesterov)

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        self.opt(parameter, self.moments[index], rate, gradient, self.momentum)


class SGD(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(momentum=momentum, dampening=dampening)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError("nesterov needs a positive momentum and no dampening")
        self.momentum = _scalar("momentum", momentum)
        self.accum = self.parameters.clone("accum", "zeros")
        self.stat = self.parameters.clone("stat", "ones")
        self.opt = alias("SGD")(dampening, 0.0, nesterov)

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        self.opt(parameter, gradient, rate, self.accum[index], self.momentum, self.stat[index])


class Adam(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
        use_lazy: bool = False,
        use_offload: bool = False,
    ) -> None:
        """`use_lazy` concerns only sparse gradients, and `use_offload` only where the state is."""
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _check_betas(beta1, beta2, eps)
        if use_amsgrad and use_nesterov:
            raise unsupported("use_amsgrad with use_nesterov")
        self.beta1, self.beta2, self.eps, self.use_amsgrad = beta1, beta2, eps, use_amsgrad
        self.beta1_power = Parameter(Tensor([1.0]), "beta1_power", requires_grad=False)
        self.beta2_power = Parameter(Tensor([1.0]), "beta2_power", requires_grad=False)
        self.moment1 = self.parameters.clone("moment1", "zeros")
        self.moment2 = self.parameters.clone("moment2", "zeros")
        if use_amsgrad:
            self.vhat = self.parameters.clone("vhat", "zeros")
            self.opt = alias("ApplyAdamWithAmsgrad")(beta1, beta2, eps)
        else:
            self.opt = alias("Adam")(use_nesterov=use_nesterov)

    def _begin_step(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        self.beta1_power.set_data(self.beta1_power * self.beta1)
        self.beta2_power.set_data(self.beta2_power * self.beta2)
        return super()._begin_step(gradients)

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        state = parameter, self.moment1[index], self.moment2[index]
        powers = self.beta1_power, self.beta2_power
        if self.use_amsgrad:
            self.opt(*state, self.vhat[index], *powers, rate, gradient)
        else:
            self.opt(*state, *powers, rate, self.beta1, self.beta2, self.eps, gradient)


LazyAdam = Adam


class AdamWeightDecay(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        _check_betas(beta1, beta2, eps)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        self.moments1 = self.parameters.clone("adam_m", "zeros")
        self.moments2 = self.parameters.clone("adam_v", "zeros")
        self.opt = alias("AdamWeightDecay")()

    def _begin_step(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return gradients  # The op decays the weights itself.

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        (decay,) = self._now([self._decays[index]])
        state = parameter, self.moments1[index], self.moments2[index]
        self.opt(*state, rate, self.beta1, self.beta2, self.eps, decay, gradient)


class AdaMax(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _check_betas(beta1, beta2, eps)
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        self.beta1_power = Parameter(Tensor([1.0]), "beta1_power", requires_grad=False)
        self.moment1 = self.parameters.clone("moment1", "zeros")
        self.moment2 = self.parameters.clone("moment2", "zeros")
        self.opt = alias("ApplyAdaMax")()

    def _begin_step(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        self.beta1_power.set_data(self.beta1_power * self.beta1)
        return super()._begin_step(gradients)

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        state = parameter, self.moment1[index], self.moment2[index], self.beta1_power
        self.opt(*state, rate, self.beta1, self.beta2, self.eps, gradient)


class RMSProp(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(decay=decay, momentum=momentum, epsilon=epsilon)
        self.decay, self.momentum, self.epsilon, self.centered = decay, momentum, epsilon, centered
        if centered:
            self.mg = self.parameters.clone("mean_grad", "zeros")
        self.ms = self.parameters.clone("mean_square", "ones")
        self.moment = self.parameters.clone("moment", "zeros")
        self.opt = alias("ApplyCenteredRMSProp" if centered else "ApplyRMSProp")()

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        state = self.ms[index], self.moment[index]
        settings = self.decay, self.momentum, self.epsilon
        if self.centered:
            self.opt(parameter, self.mg[index], *state, gradient, rate, *settings)
        else:
            self.opt(parameter, *state, rate, gradient, *settings)


class Adagrad(Optimizer):
    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(accum=accum)
        self.accum = self.parameters.clone("accum", accum)
        self.opt = alias("ApplyAdagrad")(update_slots=update_slots)

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        self.opt(parameter, self.accum[index], rate, gradient)


class ProximalAdagrad(Optimizer):
    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 0.001,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(accum=accum, l1=l1, l2=l2)
        self.l1, self.l2 = l1, l2
        self.accum = self.parameters.clone("accum", accum)
        self.opt = alias("ApplyProximalAdagrad")()

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        self.opt(parameter, self.accum[index], rate, self.l1, self.l2, gradient)


class Adadelta(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(rho=rho, epsilon=epsilon)
        self.rho, self.epsilon = rho, epsilon
        self.accum = self.parameters.clone("accum", "zeros")
        self.accum_update = self.parameters.clone("accum_update", "zeros")
        self.opt = alias("ApplyAdadelta")()

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        state = parameter, self.accum[index], self.accum_update[index]
        self.opt(*state, rate, self.rho, self.epsilon, gradient)


class FTRL(Optimizer):
    def __init__(
        self,
        params: Any,
        initial_accum: float = 0.1,
        learning_rate: Any = 0.001,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        _not_negative(initial_accum=initial_accum, l1=l1, l2=l2)
        if lr_power > 0:
            raise ValueError(f"lr_power must not be positive, got {lr_power}")
        self.l1, self.l2, self.lr_power = l1, l2, lr_power
        self.moments = self.parameters.clone("moments", initial_accum)
        self.linear = self.parameters.clone("linear", "zeros")
        self.opt = alias("ApplyFtrl")()

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        state = parameter, self.moments[index], self.linear[index]
        self.opt(*state, gradient, rate, self.l1, self.l2, self.lr_power)
