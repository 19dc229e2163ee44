"""What tensors, ops and networks need of their client."""

from __future__ import annotations

import functools
from typing import NamedTuple

from opserve import messages
from opserve._call import Call
from opserve._options import Options, merged
from opserve._session import Session
from opserve._signatures import SignatureCache
from opserve._values import Type
from opserve.errors import FailedPreconditionError


class Inferred(NamedTuple):
    """What a call of an op gives."""

    types: tuple[Type, ...] | None  # None if a shape needs values that were not given.
    shape_inputs: tuple[int, ...]  # The positions of the inputs whose values decide a shape.


class Proven(NamedTuple):
    """A call of an op that has run, so that the like of it need not wait."""

    template: bytes  # For `Call.submit`.
    types: tuple[Type, ...]
    fails_on_data: bool


class BaseClient:
    """A session and the defaults of its calls. `Client` adds what makes tensors and networks."""

    def _adopt(self, session: Session, defaults: Options) -> None:
        self._session = session
        self._defaults = defaults
        self._inferred: SignatureCache[Inferred] = SignatureCache()
        self._proven: SignatureCache[Proven] = SignatureCache()
        self._op_docs: dict[str, str] = {}

    def _call(self, options: Options | None = None) -> Call:
        return Call(self._session, merged(self._defaults, options))

    @functools.cached_property
    def _catalogue(self) -> dict[str, messages.OpInfo]:
        listed = self._call().invoke(self._session.service.ListOps, messages.ListOpsRequest())
        if any(op.inputs and not op.typed_inputs for op in listed.ops):
            raise FailedPreconditionError(
                "the server is older than this client, and lists no schema for its ops; upgrade it"
            )
        return {op.name: op for op in listed.ops}
