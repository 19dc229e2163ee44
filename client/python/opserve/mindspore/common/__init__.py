"""Tensors, parameters and dtypes."""

from opserve.mindspore.common import dtype, initializer
from opserve.mindspore.common.api import jit, mutable
from opserve.mindspore.common.dtype import *  # noqa: F403
from opserve.mindspore.common.parameter import Parameter, ParameterTuple
from opserve.mindspore.common.seed import get_seed, set_seed
from opserve.mindspore.common.tensor import Tensor

__all__ = [
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "dtype",
    "get_seed",
    "initializer",
    "jit",
    "mutable",
    "set_seed",
]
