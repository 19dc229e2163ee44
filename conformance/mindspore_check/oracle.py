"""Asks MindSpore, in a child process that it is free to crash."""

from __future__ import annotations

import multiprocessing
import os
import re
from dataclasses import replace
from multiprocessing.connection import Connection

import numpy as np

from mindspore_check import binding
from mindspore_check.call import FLOATS, INDICES, Answer, Call, Outputs, Refusal, Tensor, Unable
from mindspore_check.cases import has_recipe
from mindspore_check.schema import Catalogue

_PATIENCE_SECONDS = 60
# Errors that speak of what MindSpore's CPU build lacks, and not of an op's rules.
_LACKS = re.compile("Kernel select failed|only supported in GPU|could not create a descriptor")


def _serve(connection: Connection, ops: Catalogue) -> None:
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in 1, 2:
        os.dup2(silence, stream)
    while True:
        call = connection.recv()
        try:
            connection.send(Outputs(binding.run(ops[call.op], call)))
        except binding.Unsupported as error:
            connection.send(Unable(str(error)))
        except Exception as error:
            message = " ".join(re.sub(r"-{9,}|- C\+\+ Call Stack(?s:.*)", "", str(error)).split())
            connection.send(Unable(message) if _LACKS.search(message) else Refusal(message))


def _move_axis(tensor: Tensor, source: int, target: int) -> Tensor:
    if len(tensor.shape) < 2:
        return tensor
    return Tensor.of(np.moveaxis(tensor.array, source, target), tensor.dtype)


def _has_one_float_dtype(call: Call) -> bool:
    """Whether the call breaks no rule that it would keep with float32 in place of its floats."""
    dtype, *others = (tensor.dtype for tensor in call.inputs)
    allowed = {"BatchNorm": ["float32"], "Gather": INDICES}.get(call.op, [])
    return dtype in FLOATS and set(others) <= {dtype, *allowed}


class Oracle:
    """A context manager."""

    def __init__(self, ops: Catalogue) -> None:
        self._ops = ops

    def __enter__(self) -> Oracle:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def ask(self, call: Call) -> Answer:
        """Where MindSpore lacks a layout or a float dtype, restates the call without it."""
        answer = self._ask_as_it_is(call)
        if isinstance(answer, Outputs):
            return answer
        if not has_recipe(call.op):  # Many of those ops have other arguments in this version.
            return Unable(answer.message)
        if call.attrs.get("data_format") == "NHWC":
            return self._ask_channels_first(call)
        if _has_one_float_dtype(call) and call.inputs[0].dtype != "float32":
            return self._ask_in_float32(call)
        return answer

    def _ask_channels_first(self, call: Call) -> Answer:
        inputs = [_move_axis(tensor, -1, 1) for tensor in call.inputs]
        answer = self.ask(Call(call.op, inputs, {**call.attrs, "data_format": "NCHW"}))
        if not isinstance(answer, Outputs):
            return answer
        return Outputs([_move_axis(tensor, 1, -1) for tensor in answer.tensors], restated=True)

    def _ask_in_float32(self, call: Call) -> Answer:
        inputs = [Tensor.of(t.array, "float32") if t.dtype in FLOATS else t for t in call.inputs]
        answer = self._ask_as_it_is(replace(call, inputs=inputs))
        if not isinstance(answer, Outputs):
            return answer
        dtype = call.attrs.get("dtype", call.inputs[0].dtype)
        return Outputs([Tensor.of(t.array, dtype) for t in answer.tensors], restated=True)

    def _ask_as_it_is(self, call: Call) -> Answer:
        try:
            self._connection.send(call)
            if self._connection.poll(_PATIENCE_SECONDS):
                answer: Answer = self._connection.recv()
                return answer
        except (EOFError, ConnectionError):
            pass
        self._stop()
        self._start()
        return Unable("MindSpore crashed or hung")

    def _start(self) -> None:
        # A fork saves importing MindSpore again. It is safe, as this process runs no op.
        self._connection, theirs = multiprocessing.Pipe()
        self._child = multiprocessing.get_context("fork").Process(
            target=_serve, args=[theirs, self._ops]
        )
        self._child.start()
        theirs.close()

    def _stop(self) -> None:
        self._child.kill()
        self._child.join()
        self._connection.close()
