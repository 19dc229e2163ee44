"""What the optimisers share: groups, learning rates, weight decay and the loss's scale."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, as_tensor, mstype, op, unsupported
from opserve.mindspore.common.parameter import ParameterTuple
from opserve.mindspore.nn.cell import Cell

Rate = Parameter | Cell


class _RatePerStep(Cell):
    def __init__(self, rates: Tensor, name: str) -> None:
        super().__init__()
        self.learning_rate = Parameter(rates, name, requires_grad=False)

    def construct(self, global_step: Tensor) -> Any:
        return op("Gather", self.learning_rate, global_step)


class Optimizer(Cell):
    """`parameters` may be groups: dicts of "params", with an "lr" or a "weight_decay" of their own.

    A learning rate is a number, a sequence with one for each step, or a Cell of the step.
    """

    def __init__(
        self,
        learning_rate: Any,
        parameters: Iterable[Any],
        weight_decay: Any = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(auto_prefix=False)
        given = list(parameters)
        if not given:
            raise ValueError(f"{self.cls_name} needs at least one Parameter")
        if loss_scale <= 0:
            raise ValueError(f"loss_scale must be positive, got {loss_scale}")
        self.loss_scale = float(loss_scale)
        self.is_group = isinstance(given[0], dict)
        groups = given if self.is_group else [{"params": given}]
        self.is_group_lr = any("lr" in group for group in groups)
        shared_rate = self._rate("learning_rate", learning_rate)

        settings: dict[int, tuple[Parameter, Rate, Any]] = {}
        for number, group in enumerate(groups):
            _check_group(group)
            name = f"learning_rate_group_{number}"
            rate = self._rate(name, group["lr"]) if "lr" in group else shared_rate
            decay = _checked_decay(group.get("weight_decay", weight_decay))
            for parameter in ParameterTuple(group.get("params", ())):
                if id(parameter) in settings:
                    raise RuntimeError(f"the Parameter {parameter.name} is listed twice")
                # Outside groups, the scales and shifts of norms do not decay.
                is_norm = "beta" in parameter.name or "gamma" in parameter.name
                decays = self.is_group or not is_norm
                settings[id(parameter)] = parameter, rate, decay if decays else 0.0
        order = next((group["order_params"] for group in groups if "order_params" in group), None)
        keys = list(settings) if order is None else [id(one) for one in order]
        if sorted(keys) != sorted(settings):
            raise ValueError("order_params must list the Parameters of the groups, each once")

        self.parameters = self._parameters = ParameterTuple(settings[key][0] for key in keys)
        vars(self).update(
            _rates=tuple(settings[key][1] for key in keys),
            _decays=tuple(settings[key][2] for key in keys),
        )
        if self.is_group_lr:
            self._params.pop("learning_rate", None)
            self._cells.pop("learning_rate", None)
            vars(self)["learning_rate"] = self._rates
        self.global_step = Parameter(Tensor([0], mstype.int32), "global_step", requires_grad=False)

    def _rate(self, name: str, given: Any) -> Rate:
        rate = given
        if not isinstance(given, Cell):
            if isinstance(given, int | float) and given < 0:
                raise ValueError(f"a learning rate must not be negative, got {given}")
            values = given if isinstance(given, Tensor | int | float) else list(given)
            rates = as_tensor(values, mstype.float32)
            if rates.ndim > 1:
                raise ValueError(f"learning rates must be a scalar or a vector, got {rates.shape}")
            if rates.size == 1 and not isinstance(values, list):
                rate = Parameter(op("Reshape", rates, shape=()), name, requires_grad=False)
            else:
                rate = _RatePerStep(rates, name)
        setattr(self, name, rate)
        return rate  # type: ignore[no-any-return]

    def _now(self, settings: Sequence[Any]) -> tuple[Any, ...]:
        """The values at this step. Each schedule is asked once."""
        schedules = {id(one): one for one in settings if isinstance(one, Cell)}
        step = op("Reshape", self.global_step, shape=()) if schedules else None
        values = {key: schedule(step) for key, schedule in schedules.items()}
        return tuple(values.get(id(one), one) for one in settings)

    def get_lr(self) -> Any:
        rates = self._now(self._rates)
        return rates if self.is_group_lr else rates[0]

    def get_lr_parameter(self, param: Any) -> Any:
        rates = dict(zip(map(id, self.parameters), self._rates, strict=True))
        return [rates[id(one)] for one in param] if isinstance(param, list) else rates[id(param)]

    def get_weight_decay(self) -> tuple[Any, ...]:
        return self._now(self._decays)

    def decay_weight(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """On gradients that still have the loss's scale."""
        return tuple(
            gradient + parameter * (decay * self.loss_scale)
            if isinstance(decay, Tensor) or decay
            else gradient
            for parameter, gradient, decay in zip(
                self.parameters, gradients, self.get_weight_decay(), strict=True
            )
        )

    def scale_grad(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(x if self.loss_scale == 1 else x * (1 / self.loss_scale) for x in gradients)

    def construct(self, gradients: Sequence[Tensor]) -> Any:
        if len(gradients) != len(self.parameters):
            raise ValueError(f"there are {len(self.parameters)} Parameters, got {len(gradients)}")
        gradients, rates = self._begin_step(gradients), self._now(self._rates)
        for index, parameter in enumerate(self.parameters):
            self._update(index, parameter, gradients[index], rates[index])
        self._end_step()
        return (True,) * len(gradients)

    def _begin_step(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.scale_grad(self.decay_weight(gradients))

    def _update(self, index: int, parameter: Parameter, gradient: Tensor, rate: Tensor) -> None:
        raise NotImplementedError(f"the optimiser {self.cls_name} must define construct")

    def _end_step(self) -> None:
        self.global_step.set_data(self.global_step + 1)


def _check_group(group: Any) -> None:
    if not isinstance(group, dict):
        raise TypeError(f"an optimiser takes either Parameters or dicts, got {group!r}")
    if group.get("grad_centralization"):
        raise unsupported("grad_centralization")
    known = {"params", "lr", "weight_decay", "order_params", "grad_centralization"}
    if unknown := group.keys() - known:
        raise KeyError(f"a group of Parameters has no key {min(unknown)!r}")


def _checked_decay(decay: Any) -> Any:
    if not isinstance(decay, int | float | Cell):
        raise TypeError(f"weight_decay must be a number or a Cell, got {decay!r}")
    if not isinstance(decay, Cell) and decay < 0:
        raise ValueError(f"weight_decay must not be negative, got {decay}")
    return decay
