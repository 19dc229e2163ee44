"""A client of opserve: remote tensors, every op by name, networks, vmap, gradients and compare."""

from opserve import messages
from opserve._client import Client
from opserve._comparison import Comparison
from opserve._credentials import Credentials
from opserve._gradients import custom_vjp, grad, stop_gradient, value_and_grad, vjp
from opserve._namespace import Op, Ops
from opserve._network import Network, Run, Tuning
from opserve._options import Options, options
from opserve._replicas import Replicas
from opserve._server import PrivateServer
from opserve._tensor import Tensor
from opserve._values import DType, Init
from opserve._vmap import vmap
from opserve.errors import (
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownOpError,
)

__version__ = "0.1.0"

ops = Ops()

__all__ = [
    "Client",
    "Comparison",
    "Credentials",
    "DType",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "Init",
    "InternalError",
    "InvalidArgumentError",
    "Network",
    "NotFoundError",
    "Op",
    "Ops",
    "Options",
    "PrivateServer",
    "Replicas",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Run",
    "Tensor",
    "Tuning",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownOpError",
    "custom_vjp",
    "grad",
    "messages",
    "ops",
    "options",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
