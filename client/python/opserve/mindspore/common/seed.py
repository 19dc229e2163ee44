"""The global seed, and the keys of random ops and initializers."""

from __future__ import annotations

import itertools
import secrets

import numpy as np

from opserve._values import Array

_WORD = 2**32


class KeyStream:
    """Keys that never repeat. They follow from the global seed and its own, if either is set."""

    def __init__(self, *seeds: int) -> None:
        self._seeds = [seed % _WORD**2 for seed in seeds]
        self._generation = -1

    def next_key(self) -> Array:
        """For Philox. The op counts in the counter's two low words, and this in the others."""
        if self._generation != _generation:
            is_seeded = _seed is not None or any(self._seeds)
            entropy = [_seed or 0, *self._seeds] if is_seeded else secrets.randbits(64)
            self._words = np.random.SeedSequence(entropy).generate_state(2)
            self._draws = itertools.count()
            self._generation = _generation
        high, low = divmod(next(self._draws), _WORD)
        return Array.of(np.array([*self._words, 0, 0, low, high], np.uint32))

    def next_seed(self) -> int:
        return int(np.random.SeedSequence(self.next_key().stored).generate_state(1, np.uint64)[0])


_seed: int | None = None
_generation = 0
_shared: dict[tuple[int, ...], KeyStream] = {}


def shared_stream(*seeds: int) -> KeyStream:
    """The one for all calls that give these seeds."""
    seeds = seeds if any(seeds) else ()
    if seeds not in _shared:
        _shared[seeds] = KeyStream(*seeds)
    return _shared[seeds]


def set_seed(seed: int) -> None:
    """Starts every stream of keys anew. As in MindSpore, it seeds NumPy too."""
    global _seed, _generation
    if not isinstance(seed, int) or isinstance(seed, bool):
        raise TypeError(f"the seed must be an int, got {seed!r}")
    if seed < 0:
        raise ValueError(f"the seed must not be negative, got {seed}")
    np.random.seed(seed % _WORD)
    _seed, _generation = seed, _generation + 1


def get_seed() -> int | None:
    return _seed
