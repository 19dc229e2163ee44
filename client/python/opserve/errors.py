"""A class for each kind of failure. Branch on the class and on `reason`, never on the text."""

from typing import Any

import grpc

from opserve import _unreachable, messages


class Error(Exception):
    """A failed call.

    `reason` is stable, such as SHAPE_MISMATCH. `node`, `op` and `attribute` say where the fault
    lies, and `cause` what lies behind SERVER_UNREACHABLE. Each is empty where it does not apply.
    """

    code = grpc.StatusCode.UNKNOWN

    def __init__(
        self,
        message: str,
        reason: str = "",
        *,
        node: str = "",
        op: str = "",
        attribute: str = "",
        cause: str = "",
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.node = node
        self.op = op
        self.attribute = attribute
        self.cause = cause


class InvalidArgumentError(Error, ValueError):
    """The call can never succeed as it is."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class UnknownOpError(InvalidArgumentError, AttributeError):
    """The server has no op of that name. `hasattr(client.ops, name)` is then false."""


class NotFoundError(Error):
    """The session has expired, as after a restart of the server, or a model is missing."""

    code = grpc.StatusCode.NOT_FOUND


class ResourceExhaustedError(Error):
    """Memory, the session's quota, the queue or a fixed limit."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    """The server lacks the back end, or the client is closed."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class UnimplementedError(Error):
    """The back end declines a node and fallback is forbidden, or the server is too old."""

    code = grpc.StatusCode.UNIMPLEMENTED


class UnavailableError(Error):
    """The server is unreachable or stopping, kept the call queued too long, or lost its device."""

    code = grpc.StatusCode.UNAVAILABLE


class PermissionDeniedError(Error):
    """The token has a role that does not allow the call."""

    code = grpc.StatusCode.PERMISSION_DENIED


class UnauthenticatedError(Error):
    """The server wants a token, or refuses this one."""

    code = grpc.StatusCode.UNAUTHENTICATED


class DeadlineExceededError(Error):
    """No answer came in time."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class InternalError(Error):
    """A bug in opserve."""

    code = grpc.StatusCode.INTERNAL


_CLASSES = {kind.code: kind for kind in Error.__subclasses__()}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def invalid(message: str, reason: str = "INVALID_REQUEST", **where: str) -> InvalidArgumentError:
    """What the client raises for a fault that it sees before the server does."""
    return InvalidArgumentError(message, reason, **where)


def timed_out(address: str) -> DeadlineExceededError:
    message = f"the server at {address} did not answer before the deadline"
    return DeadlineExceededError(message, "DEADLINE_EXCEEDED")


def closed() -> FailedPreconditionError:
    return FailedPreconditionError("the client is closed", "CLIENT_CLOSED")


def _error_info(status: messages.Status) -> messages.ErrorInfo:
    for detail in status.details:
        if detail.type_url == "type.googleapis.com/google.rpc.ErrorInfo":
            return messages.ErrorInfo.FromString(detail.value)
    return messages.ErrorInfo()


def from_grpc(
    failure: grpc.RpcError, address: str, *, uses_tls: bool = False, has_token: bool = False
) -> Error:
    """Translates the failure of a call to `address`."""
    trailers: Any = failure.trailing_metadata() or ()
    status = messages.Status.FromString(dict(trailers).get("grpc-status-details-bin", b""))
    code, message, info = failure.code(), failure.details() or "", _error_info(status)
    if code == grpc.StatusCode.UNAUTHENTICATED:
        missing = "wants credentials; give token, token_file or OPSERVE_TOKEN_FILE"
        fault = "refused this client's credentials" if has_token else missing
        return UnauthenticatedError(f"the server at {address} {fault} ({message})", code.name)
    if info.reason:
        reason = info.reason
    elif (
        code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED) or "RST_STREAM" in message
    ):
        cause, message = _unreachable.describe(address, message, uses_tls)
        return UnavailableError(message, "SERVER_UNREACHABLE", cause=cause)
    elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return timed_out(address)
    else:
        reason, message = code.name, f"the call to {address} failed: {message}"
    return _error(code, message, reason, info)


def from_status(status: messages.Status) -> Error:
    """Translates the failure of one op of a stream."""
    code, info = _CODES.get(status.code, grpc.StatusCode.UNKNOWN), _error_info(status)
    return _error(code, status.message, info.reason or code.name, info)


def _error(code: grpc.StatusCode, message: str, reason: str, info: messages.ErrorInfo) -> Error:
    where = {key: info.metadata.get(key, "") for key in ("node", "op", "attribute")}
    error = _CLASSES.get(code, Error)(message, reason, **where)
    error.code = code
    return error
