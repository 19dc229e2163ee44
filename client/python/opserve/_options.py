"""How and where calls run."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypedDict, cast

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """A call's own come first, then those of `options` blocks, then the client's."""

    backend: str
    """cpu, cuda or reference. The default is the server's."""
    precision: str
    """strict, bf16, fp16, force_fp16 or tf32."""
    forbid_fallback: bool
    """Fails where a node would run on another back end."""
    exact: bool
    """Rules out Winograd's method and regrouped constants, which round differently."""
    seed: int
    """The key of ONNX's random ops. With none, each run draws anew."""
    timeout: float
    """Seconds for the whole call with its transfers. The default is 300."""


_AMBIENT: contextvars.ContextVar[Options] = contextvars.ContextVar("opserve.options")


def merged(defaults: Options, given: Options | None) -> Options:
    return {**defaults, **_AMBIENT.get({}), **(checked(given) if given else {})}


def checked(given: Options) -> Options:
    """Without those that are None, which stands for the default."""
    if unknown := given.keys() - Options.__annotations__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"there is no option {min(unknown)!r}; the options are {known}")
    return cast(Options, {name: value for name, value in given.items() if value is not None})


@contextlib.contextmanager
def options(**given: Unpack[Options]) -> Iterator[None]:
    """Applies to every call that this thread makes in the block, operators included."""
    token = _AMBIENT.set(merged({}, given))
    try:
        yield
    finally:
        _AMBIENT.reset(token)
