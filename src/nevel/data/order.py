"""The order of the samples in each epoch.

In nnabla a shuffled order depends on which caches are on, because each shuffles in its own way.
These are the same orders, so that a seed gives the batches that it gave there.
"""

import copy
import itertools
from collections.abc import Iterator

import numpy as np

from nevel.base.config import positive, setting

DEFAULT_SEED = 313


def generator(rng: np.random.RandomState | None) -> np.random.RandomState:
    """`rng`, or the one that a source has when it is given none."""
    return np.random.RandomState(DEFAULT_SEED) if rng is None else rng


def samples_per_file() -> int:
    """How many samples a cache file holds."""
    return setting("DATA_ITERATOR", "data_source_file_cache_size", positive)


def in_sequence(size: int) -> Iterator[np.ndarray]:
    return itertools.repeat(np.arange(size))


def shuffled(size: int, rng: np.random.RandomState) -> Iterator[np.ndarray]:
    """The orders of a project's dataset: two from `rng`, then a memory cache's of the first."""
    yield (first := rng.permutation(size))
    yield rng.permutation(size)  # where nnabla repeats the first epoch's order
    cache_rng = generator(None)
    while True:
        yield first[cache_rng.permutation(size)]


def aside(size: int, rng: np.random.RandomState) -> np.ndarray:
    """An order that follows from `rng`, but leaves its later draws as they would have been."""
    seed = copy.deepcopy(rng).permutation(256)
    return np.random.RandomState(seed).permutation(size)
