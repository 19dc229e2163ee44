"""The served models, and what NumPy says that they and the other networks give."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support.models import add_model, maximum, model_bytes, node, plus
from tests.support.pipelines import chain, recorder, recorder_config

# Models that are reloaded all the time, as x + 1 and x + 2 in turn.
SWAPPED = ["swapped0", "swapped1"]
RECORDERS = ["recorder0", "recorder1"]
SEQUENCE_IDLE_SECONDS = 3
DENSE_WEIGHT = np.arange(32 * 16, dtype=np.float32).reshape(32, 16) % 7 - 3
HEAVY_INPUTS = 4096


class WrongAnswer(Exception):
    pass


def small_integers(random: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    """Sums and products of a few are exact in float32, in any order."""
    return random.integers(-4, 5, shape, dtype=np.int8).astype(np.float32)


def expect(got: object, *alternatives: np.ndarray, atol: float = 0) -> None:
    """All of `got` must be one of the alternatives."""
    array = np.asarray(got)
    for wanted in alternatives:
        is_alike = array.shape == wanted.shape and array.dtype == wanted.dtype
        if is_alike and (np.array_equal(array, wanted) or np.abs(array - wanted).max() <= atol):
            return
    raise WrongAnswer(f"got {array!r} for {' or '.join(map(repr, alternatives))}")


def convolved(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """With `same` padding, for a square kernel of an odd size."""
    margin = [(weight.shape[-1] // 2,) * 2] * 2
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), *margin]), weight.shape[2:], (2, 3))
    return np.tensordot(windows, weight, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)


def dense(x: np.ndarray) -> np.ndarray:
    return np.maximum(x @ DENSE_WEIGHT, 0)


def _heavy_factors(weight_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """The heavy model's weight is their product, so that no client has to hold it."""
    column = np.arange(HEAVY_INPUTS, dtype=np.float32)[:, None] % 5 - 2
    return column, np.arange(weight_bytes // column.nbytes, dtype=np.float32)[None] % 7 - 3


def heavy(x: np.ndarray, weight_bytes: int) -> np.ndarray:
    column, row = _heavy_factors(weight_bytes)
    return x @ column @ row


def fill(repository: Path, heavy_bytes: int) -> None:
    nodes = [node("MatMul", ["x", "w"], ["product"]), node("Relu", ["product"], ["y"])]
    model = model_bytes(nodes, {"x": ["n", 32]}, {"y": ["n", 16]}, w=DENSE_WEIGHT)
    batching = "max_batch_size: 32 dynamic_batching { max_queue_delay_microseconds: 2000 }"
    add_model(repository, "dense", batching, model)
    for name in SWAPPED:
        add_model(repository, name, None, plus(1))
    for name in RECORDERS:
        strategy = "oldest { max_candidate_sequences: 64 max_queue_delay_microseconds: 1000 }"
        add_model(repository, name, recorder_config(strategy, SEQUENCE_IDLE_SECONDS), recorder())
        add_model(repository, f"{name} ensemble", chain(name))
    add_model(repository, "maximum", None, maximum())
    weight = np.multiply(*_heavy_factors(heavy_bytes))
    shapes = {"x": [1, HEAVY_INPUTS]}, {"y": [1, weight.shape[1]]}
    product = model_bytes([node("MatMul", ["x", "w"], ["y"])], *shapes, w=weight)
    add_model(repository, "heavy", None, product)
