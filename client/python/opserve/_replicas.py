"""Inference on served models, with no session, spread over servers that serve the same ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from opserve import messages
from opserve._balancer import Balancer
from opserve._call import deadline_of
from opserve._channel import Channel
from opserve._client import Client, Settings
from opserve._credentials import take_credentials
from opserve._encoding import Pieces, field
from opserve._options import Options, checked, merged
from opserve._retry import DEFAULT_ATTEMPTS
from opserve._values import DTYPES, Array
from opserve.errors import UnimplementedError

if TYPE_CHECKING:
    from typing_extensions import Unpack

_INFER = "/inference.GRPCInferenceService/ModelInfer"
_RAW_INPUT_CONTENTS = 7
# The protocol's names: BOOL, UINT8, FP32, BF16 and so on.
_DATATYPES = {name: name.replace("bfloat", "bf").replace("float", "fp").upper() for name in DTYPES}
_DTYPES = {datatype: name for name, datatype in _DATATYPES.items()}


class Replicas:
    """`addresses` is a list, or a string with commas. Each address of a name is a replica.

    Names are looked up again as time passes, and no replica need be up yet. Threads may share it.
    """

    def __init__(
        self,
        addresses: str | Sequence[str],
        *,
        max_attempts: int = DEFAULT_ATTEMPTS,
        **settings: Unpack[Settings],
    ) -> None:
        credentials = take_credentials(cast(dict[str, Any], settings))
        self._defaults = checked(cast(Options, settings))
        self.addresses = addresses if isinstance(addresses, str) else ",".join(addresses)
        timeout = self._defaults.get("timeout")
        self._balancer = Balancer(self.addresses, credentials, max_attempts, timeout)

    def close(self) -> None:
        """Closes the connections of `infer`. Clients from `connect` go on."""
        self._balancer.close()

    def __enter__(self) -> Replicas:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<opserve.Replicas of {self.addresses}>"

    def infer(
        self, model: str, inputs: Mapping[str, Any], version: int = 0, timeout: float | None = None
    ) -> dict[str, NDArray[Any]]:
        """Runs a model on the next replica, or on another if that one is down, stopping or full.

        Version 0 is the highest. Arrays keep their dtypes, and Python's floats become float32.
        """
        deadline = deadline_of(merged(self._defaults, cast(Options, {"timeout": timeout})))
        request = messages.InferRequest(model_name=model, model_version=str(version or ""))
        contents: Pieces = []
        for name, value in inputs.items():
            array = Array.of(value)
            datatype = _DATATYPES[array.dtype]
            request.inputs.add(name=name, datatype=datatype, shape=array.stored.shape)
            contents += field(_RAW_INPUT_CONTENTS, array.buffer)
        serialized = b"".join([request.SerializeToString(), *contents])

        def attempt(channel: Channel) -> messages.InferResponse:
            method: Any = channel.connection.unary_unary(_INFER)
            reply = channel.invoke(method, serialized, channel.time_left(deadline))
            return messages.InferResponse.FromString(reply)

        response = self._balancer.call(attempt, deadline)
        outputs = zip(response.outputs, response.raw_output_contents, strict=True)
        return {output.name: _decode(output, raw) for output, raw in outputs}

    def connect(self) -> Client:
        """Opens a session on the replica whose turn it is."""
        client = Client.__new__(Client)
        client._adopt(self._balancer.open_session(), self._defaults)
        return client


def _decode(output: messages.InferTensor, contents: bytes) -> NDArray[Any]:
    if output.datatype not in _DTYPES:
        message = f"output {output.name!r} of type {output.datatype!r} is not a tensor of numbers"
        raise UnimplementedError(message, "UNSUPPORTED")
    array = Array.empty(_DTYPES[output.datatype], output.shape)
    array.buffer[:] = contents
    return array.numpy()
