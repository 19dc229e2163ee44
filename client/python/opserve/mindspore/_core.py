"""What the files of functions, methods and layers build on."""

from opserve.mindspore._dispatch import op
from opserve.mindspore._errors import unsupported
from opserve.mindspore._exports import method
from opserve.mindspore.common import dtype as mstype
from opserve.mindspore.common.initializer import initializer
from opserve.mindspore.common.parameter import Parameter
from opserve.mindspore.common.tensor import Tensor, as_tensor, plain
from opserve.mindspore.ops.primitive import Primitive, alias, function_of

__all__ = [
    "Parameter",
    "Primitive",
    "Tensor",
    "alias",
    "as_tensor",
    "function_of",
    "initializer",
    "method",
    "mstype",
    "op",
    "plain",
    "unsupported",
]
