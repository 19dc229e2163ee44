"""Greedy clients, and the bystanders and probes that must not notice them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
from opserve import Init, messages
from tritonclient.grpc import service_pb2

from tests.support.server import eventually, exchange
from tests.support.slow_link import SlowLink

from .caller import Caller, inference_request, result_of
from .expected import HEAVY_INPUTS, WrongAnswer, expect, heavy, small_integers
from .workers import RIGHT

# At worst the eight slow and stalled clients send one after another, which takes about a minute.
_SLOW_BYTES_PER_SECOND = 24 << 20
_PROBE_SECONDS = 10
# A stream reports a failed request by its message alone, which names the limit.
_LIMITS = ("--memory-limit", "--max-bytes-in-flight")


def _large_input(caller: Caller) -> np.ndarray:
    """Of a half to all of the large size, with its maximum in one place."""
    count = caller.target.large_bytes // 4
    x = np.zeros(caller.between(count // 2, count), np.float32)
    x[caller.between(0, x.size - 1)] = caller.between(1, 9)
    return x


@contextmanager
def _through(caller: Caller, port: str, **options: float) -> Iterator[tuple[Caller, SlowLink]]:
    """The same client, with a slow link before the target's port "grpc" or "http"."""
    target = caller.target
    link = SlowLink(getattr(target, port), **options)
    if port == "grpc":
        target = replace(target, grpc=link.address)
    else:
        target = replace(target, http=link.address)
    # The link goes first, since a gRPC channel cannot close while a write is stalled.
    with closing(Caller(target, caller.number, caller.random)) as far, closing(link):
        yield far, link


def slow_links(caller: Caller) -> Iterator[str]:
    x, port = _large_input(caller), "http" if caller.between(1, 4) == 1 else "grpc"
    with _through(caller, port, bytes_per_second=_SLOW_BYTES_PER_SECOND) as (far, _):
        infer = far.infer if port == "grpc" else far.infer_in_binary
        expect(infer("maximum", x), x.max(keepdims=True))
    yield RIGHT


def stalled_streams(caller: Caller) -> Iterator[str]:
    """Stops for a while in the middle of a message, and then sends the rest or hangs up."""
    x = _large_input(caller)
    stall_after = caller.random.uniform(0.5, 0.95) * x.nbytes
    with (
        ThreadPoolExecutor(1) as pool,
        _through(caller, "grpc", stall_after=stall_after) as (far, link),
    ):
        call = far.call(far.inference.ModelStreamInfer, iter([inference_request("maximum", x)]))
        ended = pool.submit(list, call)
        eventually(lambda: link.stalled.is_set() or ended.done())
        wait([ended], caller.random.uniform(0.5, 1) * x.nbytes / _SLOW_BYTES_PER_SECOND)
        hangs_up = not ended.done() and caller.between(0, 1)
        if not hangs_up:
            link.resume()
            (reply,) = ended.result()
    if hangs_up:
        yield "hung up"
    elif any(limit in reply.error_message for limit in _LIMITS):
        yield "no room"
    else:
        expect(result_of(reply.infer_response), x.max(keepdims=True))
        yield RIGHT


def large_json(caller: Caller) -> Iterator[str]:
    """Two bytes for each value, which is the most values that a body of its size can hold."""
    count, most = caller.target.large_bytes // 12, caller.between(1, 9)
    head = b'{"inputs":[{"name":"x","datatype":"FP32","shape":[%d],"data":[' % count
    body = b"".join([head, b"0," * (count - 1), b"%d]}]}" % most])
    expect(caller.infer_in_json("maximum", body), np.array([most], np.float32))
    yield RIGHT


def tight_reloads(caller: Caller) -> Iterator[str]:
    """Takes memory until the heavy model barely fits again, or does not, and reloads it.

    A reload needs the weight twice, and leaves free what two of the largest inferences need.
    """
    weight_bytes = caller.target.large_bytes
    with caller.client() as client:
        host = client.info().backends[0]
        spare = host.memory_limit_bytes - host.memory_used_bytes
        surplus = spare - int(caller.random.uniform(2, 6) * weight_bytes)
        ballast = client.tensor(Init("zero", [min(max(surplus, 0), 4 * weight_bytes) // 4]))
        caller.call(caller.models.LoadModel, messages.LoadModelRequest(name="heavy"))
        del ballast
    yield RIGHT


def bystanders(caller: Caller) -> Iterator[str]:
    """Asks for little: the heavy model's answer, and messages of a quarter of a MiB."""
    for infer in (caller.infer, caller.infer_over_rest):
        x = small_integers(caller.random, (1, HEAVY_INPUTS))
        expect(infer("heavy", x), heavy(x, caller.target.large_bytes))
        yield RIGHT
        x = small_integers(caller.random, [1 << 16])
        expect(infer("maximum", x), x.max(keepdims=True))
        yield RIGHT


def probes(caller: Caller) -> Iterator[str]:
    """With no token, as a kubelet sends them."""
    if not caller.inference.ServerReady(service_pb2.ServerReadyRequest(), _PROBE_SECONDS).ready:
        raise WrongAnswer("the server is not ready")
    yield RIGHT
    if (status := exchange(caller.target.http, "/v2/health/ready").status) != 200:
        raise WrongAnswer(f"got HTTP {status} for 200")
    yield RIGHT
