"""The client: one session on one server."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from opserve import _onnx, _trace, messages
from opserve._call import Call
from opserve._network import Network
from opserve._ops import Ops
from opserve._options import Options, checked, merged
from opserve._server import PrivateServer
from opserve._session import Session
from opserve._tensor import Tensor
from opserve._values import Array, DType, Init

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CONNECT_TIMEOUT = 10.0


class Client:
    """Connects to `address`, or else $OPSERVE_SERVER. With neither, it starts a private server.

    The session lasts until `close`, or until the client, its tensors and its networks are all
    collected. Threads may share all three.
    """

    def __init__(self, address: str | None = None, **defaults: Unpack[Options]) -> None:
        self._defaults = checked(defaults)
        address = address or os.environ.get("OPSERVE_SERVER")
        server = None
        if not address:
            server = PrivateServer()
            address = server.address
        self.address = address
        timeout = min(_CONNECT_TIMEOUT, self._defaults.get("timeout", _CONNECT_TIMEOUT))
        self._session = Session(address, timeout, server)
        weakref.finalize(self, self._session.stop)

    def close(self) -> None:
        """Frees all that the session holds, and stops a private server."""
        self._session.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<opserve.Client of {self.address}>"

    @property
    def ops(self) -> Ops:
        return Ops(self)

    def info(self) -> messages.GetServerInfoResponse:
        """The server's version, back ends, limits and counters."""
        request = messages.GetServerInfoRequest()
        return self._call().invoke(self._session.service.GetServerInfo, request)

    def tensor(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        """Puts an array, an `Init`, Python's numbers or another client's tensor on the server.

        An array keeps its dtype, and Python's floats become float32, unless `dtype` is given.
        """
        if isinstance(value, Init):
            value = Tensor(self, self._call().upload(value))
        if not isinstance(value, Tensor):
            array = value if isinstance(value, Array) else Array.of(value, dtype)
            return Tensor(self, self._call().upload(array))
        if value.client is not self:
            value = self.tensor(value.numpy(), value.dtype)
        tensor: Tensor = value
        return tensor if dtype is None or DType(dtype) == tensor.dtype else tensor.astype(dtype)

    def trace(
        self, function: Callable[..., Any], *examples: Any, dynamic: _trace.Dynamic = False
    ) -> Network:
        """Runs `function` once on `examples`, and makes a network of the ops that it called.

        Its arguments become the inputs, and any other value that an op takes becomes a parameter.
        `dynamic` lets sizes differ from the examples': all, or such axes as `{"x": [0]}`.
        """
        return _trace.trace(self, function, examples, dynamic)

    def load_onnx(self, model: str | os.PathLike[str] | bytes) -> Network:
        """Makes a network of an ONNX file with its external data, or of a model's bytes."""
        return _onnx.load(self, model)

    def open_model(self, name: str, version: int = 0) -> Network:
        """A model that the server serves, by default in its highest version."""
        call, session = self._call(), self._session
        opening = messages.OpenModelRequest(session_id=session.id, name=name, version=version)
        network_id = call.invoke(session.models.OpenModel, opening).network_id
        request = messages.GetNetworkRequest(session_id=session.id, network_id=network_id)
        return Network(self, call.invoke(session.service.GetNetwork, request).network)

    def _call(self, options: Options | None = None) -> Call:
        return Call(self._session, merged(self._defaults, options or {}))

    @functools.cached_property
    def _catalogue(self) -> dict[str, messages.OpInfo]:
        listed = self._call().invoke(self._session.service.ListOps, messages.ListOpsRequest())
        return {op.name: op for op in listed.ops}
