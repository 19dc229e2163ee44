"""Checkpoints and exported models, which the server reads."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opserve import Network, errors
from opserve._encoding import Pieces, field, varint
from opserve._values import Array
from opserve.mindspore._core import Parameter, Tensor, as_tensor, unsupported
from opserve.mindspore._errors import translated
from opserve.mindspore._runtime import runtime
from opserve.mindspore.nn.cell import Cell
from opserve.mindspore.nn.layer.graph_cell import GraphCell

File = str | os.PathLike[str]


def _existing(name: File) -> Path:
    if not Path(name).is_file():
        raise ValueError(f"there is no file {name}")
    return Path(name)


def _parameters_of(net: Cell) -> dict[str, Parameter]:
    """A loaded model keeps its weights on the server, where a checkpoint would miss them."""
    if any(isinstance(cell, GraphCell) for _, cell in net.cells_and_names()):
        raise unsupported("checkpoints of a GraphCell; the client's load_mindir takes one")
    return net.parameters_dict()


def load(file_name: File) -> Network:
    """A .mindir file, for `nn.GraphCell`."""
    try:
        return runtime.client.load_mindir(_existing(file_name))
    except errors.Error as error:
        raise translated(error) from None


def load_checkpoint(
    ckpt_file_name: File,
    net: Cell | None = None,
    strict_load: bool = False,
    filter_prefix: str | Sequence[str] | None = None,
    *,
    specify_prefix: str | Sequence[str] | None = None,
    choice_func: Callable[[str], bool] | None = None,
) -> dict[str, Parameter]:
    def has(name: str, prefixes: str | Sequence[str]) -> bool:
        return name.startswith(prefixes if isinstance(prefixes, str) else tuple(prefixes))

    try:
        found = runtime.client.load_checkpoint(_existing(ckpt_file_name))
    except errors.Error as error:
        raise translated(error) from None
    parameters = {
        name: Parameter(Tensor._of(tensor._value), name)
        for name, tensor in found.items()
        if not has(name, filter_prefix or ())
        and has(name, specify_prefix or "")
        and (choice_func is None or choice_func(name))
    }
    if net is not None:
        load_param_into_net(net, parameters, strict_load)
    return parameters


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, Tensor], strict_load: bool = False
) -> tuple[list[str], list[str]]:
    """Gives the names that were left over in the network, and in the checkpoint.

    Unless `strict_load` is set, the checkpoint's names may have a prefix, and its floats another
    width.
    """
    if not isinstance(net, Cell) or not isinstance(parameter_dict, Mapping):
        raise TypeError("load_param_into_net takes a Cell and a dict of Parameters")
    missing, unused = _parameters_of(net), dict(parameter_dict)

    def load_with(prefix: str) -> None:
        for name in [name for name in missing if prefix + name in unused]:
            parameter, saved = missing.pop(name), unused.pop(prefix + name)
            converts = not strict_load and saved.dtype.is_floating and parameter.dtype.is_floating
            if saved.shape != parameter.shape or not (converts or saved.dtype is parameter.dtype):
                raise RuntimeError(
                    f"{name} is {parameter.dtype}{list(parameter.shape)}, "
                    f"but the checkpoint has {saved.dtype}{list(saved.shape)}"
                )
            parameter.set_data(saved)

    load_with("")
    for name in [] if strict_load else list(missing):
        longer = next((one for one in unused if one.endswith(f".{name}")), None)
        if name in missing and longer is not None:
            load_with(longer.removesuffix(name))
    return list(missing), list(unused)


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: File,
    integrated_save: bool = True,
    async_save: bool = False,
    append_dict: Mapping[str, Any] | None = None,
    *,
    choice_func: Callable[[str], bool] | None = None,
) -> None:
    """Saves a Cell, a dict of tensors, or a list of dicts of a "name" and "data"."""
    if isinstance(save_obj, Cell):
        tensors: Mapping[str, Any] = _parameters_of(save_obj)
    elif isinstance(save_obj, list):
        tensors = {entry["name"]: entry["data"] for entry in save_obj}
    elif isinstance(save_obj, dict):
        tensors = save_obj
    else:
        raise TypeError(f"a checkpoint is of a Cell, a list or a dict, got {type(save_obj)}")
    chosen = {name: x for name, x in tensors.items() if choice_func is None or choice_func(name)}
    path = Path(os.fspath(ckpt_file_name).removesuffix(".ckpt") + ".ckpt")
    # An earlier checkpoint stays whole if this one cannot be finished.
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            for name, tensor in {**chosen, **(append_dict or {})}.items():
                file.writelines(_entry(name, as_tensor(tensor)))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _entry(name: str, tensor: Tensor) -> Pieces:
    """In protobuf's encoding. A scalar is written with one size of 0."""
    sizes = b"".join(b"\x08" + varint(size) for size in tensor.shape or (0,))
    data = Array.of(tensor.asnumpy(), tensor.dtype.name).buffer
    contents = [sizes, *field(2, str(tensor.dtype).encode()), *field(3, data)]
    return field(1, *field(1, name.encode()), *field(2, *contents))
