"""Clients that only want their work done. Each yields once for each answer that it has checked."""

import shutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
import numpy as np
from opserve import Init, messages, ops

from tests.support.models import add_model, plus

from .caller import Caller, array_of, inline
from .expected import (
    RECORDERS,
    SEQUENCE_IDLE_SECONDS,
    SWAPPED,
    WrongAnswer,
    convolved,
    dense,
    expect,
    small_integers,
)

# A client of these runs to its end and starts again, so sessions come and go.
_ROUNDS = 20
RIGHT = "right"

# Each is an op on a tensor and another of its shape, and the same in NumPy.
_STEPS: list[tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]] = [
    (ops.Add, np.add),
    (ops.Sub, np.subtract),
    (ops.Mul, np.multiply),
    (ops.Maximum, np.maximum),
    (lambda x, _: ops.ReLU(x), lambda x, _: np.maximum(x, 0)),
    (lambda x, y: ops.Neg(x) - y, lambda x, y: -x - y),
    (
        lambda x, _: x - ops.ReduceMax(x, axis=1, keep_dims=True),
        lambda x, _: x - x.max(1, keepdims=True),
    ),
]


def eager_chains(caller: Caller) -> Iterator[str]:
    with caller.client() as client:
        for _ in range(_ROUNDS):
            shape = (caller.between(1, 64), caller.between(1, 64))
            wanted, other = (small_integers(caller.random, shape) for _ in range(2))
            x, y = client.tensor(wanted), client.tensor(other)
            for step in caller.random.integers(len(_STEPS), size=6):
                remote, local = _STEPS[step]
                x, wanted = remote(x, y), local(wanted, other)
            expect(x, wanted)
            yield RIGHT


def pipelined_chains(caller: Caller) -> Iterator[str]:
    """Each op of a stream adds x to the sum before it, which it releases."""
    x, length = small_integers(caller.random, [caller.between(1, 500)]), caller.between(2, 40)
    with caller.session() as session:

        def link(number: int) -> messages.RunOpsRequest:
            op = messages.RunOpRequest(
                session_id=session,
                op="Add",
                inputs=[messages.Tensor(id=number - 1) if number > 1 else inline(x), inline(x)],
                release_ids=[number - 1] if number > 1 else [],
            )
            entry = messages.RunOpsRequest.Entry(op=op, output_ids=[number])
            return messages.RunOpsRequest(entries=[entry])

        replies = caller.call(caller.ops.RunOps, map(link, range(1, length + 1)))
        if (count := sum(len(reply.outcomes) for reply in replies)) != length:
            raise WrongAnswer(f"got {count} outcomes for {length} ops")
        last = messages.GetTensorRequest(session_id=session, id=length)
        expect(array_of(caller.call(caller.ops.GetTensor, last).tensor), x * (length + 1))
    yield RIGHT


def changing_shapes(caller: Caller) -> Iterator[str]:
    weight = small_integers(caller.random, (caller.between(1, 16), 3, 3, 3))
    with caller.client() as client:
        network = client.trace(
            lambda x: ops.ReLU(ops.Conv2D(x, weight, pad_mode="same")),
            np.zeros((1, 3, 8, 8), np.float32),
            dynamic={"x": [0, 2, 3]},
        )
        for _ in range(5 * _ROUNDS):
            shape = (caller.between(1, 2), 3, caller.between(1, 96), caller.between(1, 96))
            x = small_integers(caller.random, shape)
            (y,) = network.run(x).outputs.values()
            expect(y, np.maximum(convolved(x, weight), 0), atol=0.01)
            yield RIGHT


def _inferences(caller: Caller, infer: Callable[[str, np.ndarray], np.ndarray]) -> Iterator[str]:
    for _ in range(_ROUNDS):
        x = small_integers(caller.random, (caller.between(1, 4), 32))
        expect(infer("dense", x), dense(x))
        yield RIGHT
        x = small_integers(caller.random, (caller.between(1, 4), caller.between(1, 300)))
        expect(infer(caller.random.choice(SWAPPED), x), x + 1, x + 2)
        yield RIGHT


def grpc_inferences(caller: Caller) -> Iterator[str]:
    return _inferences(caller, caller.infer)


def rest_inferences(caller: Caller) -> Iterator[str]:
    return _inferences(caller, caller.infer_over_rest)


def reloads(caller: Caller) -> Iterator[str]:
    """No other client changes its model, so it knows which weights must answer."""
    name = SWAPPED[caller.number]
    for amount in (2, 1):
        add_model(caller.target.repository, name, None, plus(amount))
        caller.call(caller.models.LoadModel, messages.LoadModelRequest(name=name))
        x = small_integers(caller.random, (2, 8))
        expect(caller.infer(name, x), x + amount)
        yield RIGHT


def sequences(caller: Caller) -> Iterator[str]:
    """Some meet a reload, and some are left to time out."""
    name, sequence = str(caller.random.choice(RECORDERS)), caller.random.bytes(8).hex()
    history, steps, last = np.empty((1, 0), np.float32), caller.between(1, 30), time.monotonic()
    for step in range(steps):
        x = small_integers(caller.random, (1, caller.between(1, 2000)))
        flags = step == 0, step == steps - 1 and caller.between(0, 3) > 0
        model, before, last = name + caller.random.choice(["", " ensemble"]), last, time.monotonic()
        try:
            y = caller.infer_in_sequence(model, x, sequence, *flags)
        except grpc.RpcError as failure:
            if "is not open" in str(failure) and time.monotonic() - before > SEQUENCE_IDLE_SECONDS:
                return
            raise
        history = np.concatenate([history, x], 1)
        expect(y, np.concatenate([history, np.float32([[*flags, 0]])], 1))
        yield RIGHT
        if caller.between(0, 20) == 0:
            caller.call(caller.models.LoadModel, messages.LoadModelRequest(name=name))


def saves(caller: Caller) -> Iterator[str]:
    """Saves a network under a new name, reads it back, and removes it."""
    name = f"saved {caller.random.bytes(8).hex()}"
    weight, x = (small_integers(caller.random, (1, 1 << 14)) for _ in range(2))
    try:
        with caller.client() as client:
            client.trace(lambda x: {"y": x * weight}, x).save(name)
        caller.call(caller.models.LoadModel, messages.LoadModelRequest(name=name))
        expect(caller.infer(name, x), x * weight)
    finally:
        if (caller.target.repository / name).exists():
            caller.call(caller.models.UnloadModel, messages.UnloadModelRequest(name=name))
            shutil.rmtree(caller.target.repository / name)
    yield RIGHT


def large_tensors(caller: Caller) -> Iterator[str]:
    """Together, these clients want more than the server has."""
    with caller.client() as client:
        x = small_integers(caller.random, [caller.between(1 << 20, 2 << 20)])
        expect(-client.tensor(x), -x)
        yield RIGHT
        held = []
        for value in range(1, 9):
            size = caller.between(8 << 20, 16 << 20)
            held.append(client.tensor(Init("constant", [size], value=value)))
            expect(ops.ReduceMin(held[-1]), np.array(value, np.float32))
            yield RIGHT
        for value, tensor in enumerate(held, 1):
            expect(ops.ReduceMax(tensor), np.array(value, np.float32))
            yield RIGHT
