"""What tensors, ops and networks need of their client."""

from __future__ import annotations

import functools

from opserve import messages
from opserve._call import Call
from opserve._options import Options, merged
from opserve._session import Session
from opserve.errors import FailedPreconditionError


class BaseClient:
    """A session and the defaults of its calls. `Client` adds what makes tensors and networks."""

    _session: Session
    _defaults: Options

    def _call(self, options: Options | None = None) -> Call:
        return Call(self._session, merged(self._defaults, options or {}))

    @functools.cached_property
    def _catalogue(self) -> dict[str, messages.OpInfo]:
        listed = self._call().invoke(self._session.service.ListOps, messages.ListOpsRequest())
        if any(op.inputs and not op.typed_inputs for op in listed.ops):
            raise FailedPreconditionError(
                "the server is older than this client, and lists no schema for its ops; upgrade it"
            )
        return {op.name: op for op in listed.ops}
