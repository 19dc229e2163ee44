"""MindSpore's interface, on an opserve server. See docs/mindspore.md.

As a plugin of pytest or as a program, it also answers to `import mindspore`.
"""

# ruff: noqa: F401
from __future__ import annotations

import importlib
from typing import Any

from opserve.mindspore import _exports, common, context, nn, numpy, ops
from opserve.mindspore.common import Parameter, ParameterTuple, Tensor, dtype, get_seed, set_seed
from opserve.mindspore.common.api import JitConfig, jit, jit_class, ms_class, ms_function, mutable
from opserve.mindspore.common.dtype import *  # noqa: F403
from opserve.mindspore.context import (
    COMPATIBLE,
    GRAPH_MODE,
    LAX,
    PYNATIVE_MODE,
    STRICT,
    get_context,
    set_auto_parallel_context,
    set_context,
)
from opserve.mindspore.ops.function.grad_func import (
    get_grad,
    grad,
    jacfwd,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
)
from opserve.mindspore.ops.function.vmap_func import vmap
from opserve.mindspore.ops.primitive import constexpr
from opserve.mindspore.train.serialization import (
    load,
    load_checkpoint,
    load_param_into_net,
    save_checkpoint,
)

__version__ = "2.2.14"  # Of the MindSpore whose rules it follows.

pytest_plugins = ["opserve.pytest_plugin", "opserve.mindspore._pytest"]


def __getattr__(name: str) -> Any:
    raise AttributeError(f"opserve lacks mindspore.{name}")


def _gather(package: str) -> dict[str, Any]:
    """Exports what a package's files define, from it and from the package around it."""
    name = f"{__name__}.{package}"
    found = _exports.definitions(name)
    for exporter in (name, name.rpartition(".")[0]):
        vars(importlib.import_module(exporter)).update(found)
    return found


_gather("ops.operations")
_exports.add_methods(_gather("ops.function"), _exports.definitions(f"{__name__}.common.methods"))
for _package in ("layer", "loss", "optim", "wrap"):
    _gather(f"nn.{_package}")
