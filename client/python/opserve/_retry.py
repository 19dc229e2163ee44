"""When a failed call is tried again."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from opserve._unreachable import CONNECTION_CLOSED, CONNECTION_LOST, NO_CONNECTION
from opserve.errors import Error

DEFAULT_ATTEMPTS = 6
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_NEVER_SENT = (NO_CONNECTION, CONNECTION_CLOSED)
# Its own, so that a retry draws nothing from the program's seeded numbers.
_RANDOM = random.SystemRandom()

_Result = TypeVar("_Result")


def is_safe_to_retry(request: str, failure: Error) -> bool:
    """Whether a session may send a request again, given its type's name."""
    if failure.cause == CONNECTION_LOST:
        return request.startswith(("Get", "List", "Download", "InferOp"))
    if failure.reason == "QUEUE_FULL":
        # A model's new version is on disk before its warm-up can meet a full queue.
        return request != "SaveModelRequest"
    return failure.cause in _NEVER_SENT


def is_replicas_fault(failure: Error) -> bool:
    """Whether the fault is the replica's, and not the request's."""
    codes = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    return failure.code in codes or failure.reason == "QUEUE_FULL"


def is_passing(failure: Error) -> bool:
    """Whether such a fault may be over in a moment."""
    if failure.cause:
        return failure.cause in (*_NEVER_SENT, CONNECTION_LOST)
    return is_replicas_fault(failure) and failure.reason != "QUEUE_TIMEOUT"


def more_telling(earlier: Error | None, later: Error) -> Error:
    """`later`, unless that only says that nothing listens."""
    return earlier if earlier is not None and later.cause == NO_CONNECTION else later


def with_retries(
    attempt: Callable[[], _Result],
    may_retry: Callable[[Error], bool],
    max_attempts: int,
    deadline: float,
) -> _Result:
    """Pauses for about 50 ms, doubling up to a second. `deadline` is on the monotonic clock."""
    failure, pause = None, _FIRST_PAUSE
    try:
        while True:
            try:
                return attempt()
            except Error as error:
                failure = more_telling(failure, error)
                max_attempts -= 1
                # The attempt needs some time too, or a missed deadline would hide the real failure.
                has_time = time.monotonic() + 2 * pause < deadline
                if not (max_attempts and has_time and may_retry(error)):
                    raise failure from None
            # Otherwise the callers that were refused together come back together.
            time.sleep(pause * _RANDOM.uniform(0.8, 1.2))
            pause = min(2 * pause, _LONGEST_PAUSE)
    finally:
        del failure  # It would form a cycle with this frame, and keep the callers' tensors.
