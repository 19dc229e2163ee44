"""Every op that the server lists, by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from opserve._base_client import BaseClient
from opserve._ops import describe, look_up
from opserve._tensor import Tensor, call_op, client_of
from opserve.errors import invalid


class Ops:
    """`ops.MaxPool`, `ops.onnx.Softmax` or `ops["onnx.Softmax"]`.

    `client.ops` runs on that client. `opserve.ops` runs on the client of an op's tensors.
    """

    def __init__(self, client: BaseClient | None = None, prefix: str = "") -> None:
        self._client = client
        self._prefix = prefix

    @property
    def onnx(self) -> Ops:
        return Ops(self._client, "onnx.")

    @property
    def microsoft(self) -> Ops:
        """ONNX Runtime's own ops, as in `ops.onnx.microsoft.Attention`."""
        return Ops(self._client, f"{self._prefix}microsoft.")

    def __getitem__(self, name: str) -> Op:
        return Op(self._client, self._prefix + name)

    def __getattr__(self, name: str) -> Op:
        if name.startswith("_"):
            raise AttributeError(name)
        op = self.__dict__[name] = self[name]  # The next look-up then finds it at once.
        return op

    def __iter__(self) -> Iterator[str]:
        names = self._client._catalogue if self._client is not None else ()
        return (name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix))

    def __dir__(self) -> list[str]:
        return sorted({name.partition(".")[0] for name in self})


class Op:
    """Call it with inputs in order and attributes by name. `help` on one of a client lists them."""

    def __init__(self, client: BaseClient | None, name: str) -> None:
        self.client = client
        self.name = name
        if client is not None:
            self.info = look_up(client._catalogue, name)
            if name not in client._op_docs:
                client._op_docs[name] = describe(self.info)
            self.__doc__ = client._op_docs[name]

    def __repr__(self) -> str:
        return f"<opserve.Op {self.name}>"

    def __call__(self, *inputs: Any, output_count: int = 0, **attrs: Any) -> Tensor | Any:
        """Gives a tensor, or a tuple if there are several. `output_count` asks for optional ones.

        None stands for an optional input that is left out, or for an attribute's default.
        """
        client = self.client or _client_of(inputs, self.name)
        outputs = call_op(client, self.name, inputs, attrs, output_count)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _client_of(inputs: Sequence[Any], op: str) -> BaseClient:
    if (client := client_of(None, inputs)) is not None:
        return client
    raise invalid(f"{op}: no input is a Tensor, so name the client, as in client.ops.{op}", op=op)
