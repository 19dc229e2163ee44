"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opserve.mindspore._core import Parameter, Tensor, initializer, mstype, op
from opserve.mindspore._images import check_rank, check_type, per_axis
from opserve.mindspore.nn.cell import Cell


class _Norm(Cell):
    def _add_affine(
        self, shape: Sequence[int], gamma_init: Any, beta_init: Any, dtype: Any, affine: bool = True
    ) -> None:
        check_type("affine", affine, bool)
        self.gamma = Parameter(initializer(gamma_init, shape, dtype), "gamma", requires_grad=affine)
        self.beta = Parameter(initializer(beta_init, shape, dtype), "beta", requires_grad=affine)


class _MovingNorm(_Norm):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float,
        momentum: float,
        mean_init: Any,
        variance_init: Any,
        dtype: Any,
    ) -> None:
        super().__init__()
        shape = per_axis("num_features", num_features, 1)
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be in [0, 1], got {momentum}")
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.moving_mean = Parameter(
            initializer(mean_init, shape, dtype), "mean", requires_grad=False
        )
        self.moving_variance = Parameter(
            initializer(variance_init, shape, dtype), "variance", requires_grad=False
        )

    def _run(self, name: str, x: Tensor, **attrs: Any) -> Any:
        check_rank(type(self).__name__, x, *self._ranks)
        vectors = self.gamma, self.beta, self.moving_mean, self.moving_variance
        return op(name, x, *vectors, epsilon=self.eps, **attrs)

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}"


class _BatchNorm(_MovingNorm):
    """`momentum` is the share of the moving statistics that stays, unlike the op's."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__(num_features, eps, momentum, moving_mean_init, moving_var_init, dtype)
        self._add_affine([num_features], gamma_init, beta_init, dtype, affine)
        if data_format not in ("NCHW", "NHWC"):
            raise ValueError(f"data_format must be 'NCHW' or 'NHWC', got {data_format!r}")
        if not isinstance(use_batch_statistics, bool | None):
            raise ValueError(
                f"use_batch_statistics must be a bool or None, got {use_batch_statistics!r}"
            )
        self.momentum = 1.0 - momentum
        self.use_batch_statistics, self.format = use_batch_statistics, data_format

    def construct(self, x: Tensor) -> Any:
        if self.training if self.use_batch_statistics is None else self.use_batch_statistics:
            return self._run(
                "BatchNorm", x, data_format=self.format, is_training=True, momentum=self.momentum
            )[0]
        return self._run("BatchNorm", x, data_format=self.format, output_count=1)


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(Cell):
    """Its Parameters are those of a cell `bn2d`, as in MindSpore's checkpoints."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        self.bn2d = _SolidBatchNorm(
            num_features, eps, momentum, affine, *inits, use_batch_statistics, dtype=dtype
        )

    def construct(self, x: Tensor) -> Any:
        check_rank("BatchNorm3d", x, 5)
        return self.bn2d(x)


class _SolidBatchNorm(_BatchNorm):
    _ranks = (5,)


class _InstanceNorm(_MovingNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__(num_features, eps, momentum, "zeros", "ones", dtype)
        self._add_affine([num_features], gamma_init, beta_init, dtype, affine)

    def construct(self, x: Tensor) -> Any:
        return self._run("InstanceNorm", x, momentum=self.momentum)[0]


class InstanceNorm1d(_InstanceNorm):
    _ranks = (3,)


class InstanceNorm2d(_InstanceNorm):
    _ranks = (4,)


class InstanceNorm3d(_InstanceNorm):
    _ranks = (5,)


class LayerNorm(_Norm):
    def __init__(
        self,
        normalized_shape: Sequence[int],
        begin_norm_axis: int = -1,
        begin_params_axis: int = -1,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        epsilon: float = 1e-7,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        check_type("normalized_shape", normalized_shape, tuple, list)
        self.normalized_shape, self.epsilon = normalized_shape, epsilon
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self._add_affine(normalized_shape, gamma_init, beta_init, dtype)

    def construct(self, input_x: Tensor) -> Any:
        check_rank("LayerNorm", input_x)
        return op(
            "LayerNorm",
            input_x,
            *(one.astype(input_x.dtype, copy=False) for one in (self.gamma, self.beta)),
            begin_norm_axis=self.begin_norm_axis,
            begin_params_axis=self.begin_params_axis,
            epsilon=self.epsilon,
            output_count=1,
        )


class GroupNorm(_Norm):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        (self.num_groups,) = per_axis("num_groups", num_groups, 1)
        (self.num_channels,) = per_axis("num_channels", num_channels, 1)
        if num_channels % num_groups:
            raise ValueError(
                f"num_groups must divide the {num_channels} channels, got {num_groups}"
            )
        self.eps, self.affine = eps, affine
        self._add_affine([num_channels], gamma_init, beta_init, dtype, affine)

    def construct(self, x: Tensor) -> Any:
        check_rank("GroupNorm", x)
        vectors = (one.astype(x.dtype, copy=False) for one in (self.gamma, self.beta))
        return op("GroupNorm", x, *vectors, num_groups=self.num_groups, epsilon=self.eps)


class LRN(Cell):
    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        self._attrs: dict[str, Any] = {
            "depth_radius": depth_radius,
            "bias": bias,
            "alpha": alpha,
            "beta": beta,
            "norm_region": norm_region,
        }

    def construct(self, input_x: Tensor) -> Any:
        return op("LRN", input_x, **self._attrs)
