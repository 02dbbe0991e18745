"""The order of the samples in each epoch.

In nnabla a shuffled order depends on which caches are on, because each shuffles in its own way.
These are the same orders, so that a seed gives the batches that it gave there.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

DEFAULT_SEED = 313
SAMPLES_PER_CACHE_FILE = 100


def in_sequence(size: int) -> Iterator[np.ndarray]:
    return itertools.repeat(np.arange(size))


def shuffled(
    size: int,
    rng: np.random.RandomState,
    memory_cache: bool = True,
    file_cache: bool = True,
    shuffle: Callable[[np.random.RandomState], np.ndarray] | None = None,
) -> Iterator[np.ndarray]:
    """`shuffle` draws one order as the source of the samples does; by default, any order."""

    def draw() -> np.ndarray:
        return rng.permutation(size) if shuffle is None else shuffle(rng)

    first = draw()
    cache_rng = np.random.RandomState(DEFAULT_SEED)
    if memory_cache:
        yield first
        yield draw()  # where nnabla repeats the first epoch's order
        while True:
            yield first[cache_rng.permutation(size)]
    elif file_cache:
        files = np.split(first, range(SAMPLES_PER_CACHE_FILE, size, SAMPLES_PER_CACHE_FILE))
        file_order = np.arange(len(files))
        while True:
            file_order = cache_rng.permutation(file_order)
            files = [cache_rng.permutation(file) for file in files]
            yield np.concatenate([files[i] for i in file_order])
    else:
        while True:
            yield draw()


class Cursor:
    """Walks through the orders of one epoch after another, a batch at a time."""

    def __init__(self, orders: Iterator[np.ndarray]) -> None:
        self._orders = orders
        self._order = next(orders)
        self.size = len(self._order)
        self.epoch = 0
        self.position = 0

    def advance(self, count: int, wrap: bool = True) -> np.ndarray:
        """The next `count` samples. Without `wrap` they stop at the end of the epoch."""
        parts = [self._order[:0]]
        while count > 0:
            parts.append(self._order[self.position : self.position + count])
            self.position += len(parts[-1])
            count -= len(parts[-1])
            if not wrap:
                break
            if self.position == self.size:
                self._order, self.position = next(self._orders), 0
                self.epoch += 1
        return np.concatenate(parts)
