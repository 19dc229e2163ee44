"""The client: one session on one server."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import DTypeLike

from opserve import _import, _trace, messages
from opserve._balancer import Balancer
from opserve._base_client import BaseClient
from opserve._credentials import Credentials, take_credentials
from opserve._namespace import Ops
from opserve._network import Network
from opserve._options import Options, checked
from opserve._retry import DEFAULT_ATTEMPTS
from opserve._server import PrivateServer
from opserve._session import Session
from opserve._tensor import Tensor, as_tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Settings(Options, Credentials, total=False):
    """A client's credentials, and the defaults of its calls."""


class Client(BaseClient):
    """Connects to `address`, or else $OPSERVE_SERVER. With neither, it starts a private server.

    Of several replicas, behind one name or in a list with commas, it picks one that answers and
    stays with it. A call is tried up to `max_attempts` times, while that is safe.

    The session lasts until `close`, or until the client, its tensors and its networks are all
    collected. Threads may share all three.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        max_attempts: int = DEFAULT_ATTEMPTS,
        **settings: Unpack[Settings],
    ) -> None:
        credentials = take_credentials(cast(dict[str, Any], settings))
        defaults = checked(cast(Options, settings))
        address = address or os.environ.get("OPSERVE_SERVER")
        with contextlib.ExitStack() as on_failure:
            server = None
            if not address:
                server = on_failure.enter_context(PrivateServer())
                address, credentials = server.address, {"token": "", "tls": False}
            balancer = Balancer(address, credentials, max_attempts, defaults.get("timeout"))
            self._adopt(balancer.open_session(server), defaults)
            on_failure.pop_all()

    def _adopt(self, session: Session, defaults: Options) -> None:
        super()._adopt(session, defaults)
        self.address = session.channel.address.given
        weakref.finalize(self, session.stop)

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

    def synchronize(self) -> None:
        """Waits for the ops so far, and raises the failure of one that did not wait."""
        self._call().synchronize()

    def tensor(self, value: Any, dtype: DTypeLike | None = None) -> Tensor:
        """Puts an array, an `Init`, Python's numbers or another client's tensor on the server.

        An array keeps its dtype, and Python's floats become float32, unless `dtype` is given.
        """
        return as_tensor(self, value, dtype)

    def trace(
        self, function: Callable[..., Any], *examples: Any, dynamic: _trace.Dynamic = False
    ) -> Network:
        """Calls `function` once on the types of `examples`, and makes a network of its ops.

        Its arguments become the inputs, and any other value that an op takes becomes a parameter.
        `dynamic` lets sizes differ from the examples': all, or such axes as `{"x": [0]}`.
        """
        return _trace.trace(self, function, examples, dynamic)

    def load_onnx(self, model: _import.File) -> Network:
        """Makes a network of an ONNX file with its external data, or of a model's bytes."""
        return _import.load_onnx(self, model)

    def load_mindir(self, model: _import.File, weights: _import.File | None = None) -> Network:
        """Makes a network of MindSpore's .mindir file. A .ckpt file replaces all its weights."""
        return _import.load_mindir(self, model, weights)

    def load_checkpoint(self, file: _import.File) -> dict[str, Tensor]:
        """The parameters of MindSpore's .ckpt file, by name and in the file's order."""
        return _import.load_checkpoint(self, file)

    def open_model(self, name: str, version: int = 0) -> Network:
        """A model that the server serves, by default in its highest version."""
        call, session = self._call(), self._session
        opening = messages.OpenModelRequest(session_id=session.id, name=name, version=version)
        network_id = call.invoke(session.models.OpenModel, opening).network_id
        request = messages.GetNetworkRequest(session_id=session.id, network_id=network_id)
        return Network(self, call.invoke(session.service.GetNetwork, request).network)
