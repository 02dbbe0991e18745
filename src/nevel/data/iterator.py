"""Endless batches, read one ahead on a thread."""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from nevel.data import order
from nevel.data.cache import ArrayCache
from nevel.data.dataset import CsvDataset
from nevel.data.errors import DataError

Batch = tuple[np.ndarray, ...]
EpochCallback = Callable[[int], object]


class _Request(NamedTuple):
    samples: np.ndarray
    epoch: int
    batch: Callable[[], Batch]


class DataIterator:
    """Full batches, as a tuple with one array per variable.

    `load` turns sample numbers into a batch, and `orders` gives each epoch's sample numbers. A
    batch that reaches the end of an epoch goes on into the next, unless `stop_exhausted`.
    """

    def __init__(
        self,
        load: Callable[[np.ndarray], Batch],
        variables: tuple[str, ...],
        orders: Iterator[np.ndarray],
        batch_size: int,
        use_thread: bool = True,
        stop_exhausted: bool = False,
    ) -> None:
        if operator.index(batch_size) < 1:
            raise DataError(f"`batch_size` must be at least 1, not {batch_size}.")
        self.variables = variables
        self.batch_size = batch_size
        self.epoch = 0
        """How many epochs have had their last sample handed out."""
        self.samples = np.empty(0, int)
        """The numbers of the samples in the latest batch."""
        self._load = load
        self._batches = 0
        self._cursor = order.Cursor(orders)
        self._stop_exhausted = stop_exhausted
        self._begin_callbacks: list[EpochCallback] = []
        self._end_callbacks: list[EpochCallback] = []
        self._reader = ThreadPoolExecutor(1, "nevel-data") if use_thread else None
        self._ahead = self._request() if use_thread else None

    @property
    def size(self) -> int:
        return self._cursor.size

    @property
    def position(self) -> int:
        """How far into its epoch reading has come, the batch read ahead included."""
        return self._cursor.position

    def next(self) -> Batch:
        request = self._ahead or self._request()
        self._ahead = self._request() if self._reader else None
        if request is None:
            raise StopIteration
        self._batches += 1
        batch = request.batch()
        self.samples = request.samples
        while self.epoch < request.epoch:
            for callback in self._end_callbacks:
                callback(self.epoch)
            self.epoch += 1
            for callback in self._begin_callbacks:
                callback(self.epoch)
        return batch

    def get_state(self) -> dict[str, int]:
        """How far the caller has come, in a form that JSON can hold."""
        return {"size": self.size, "batch_size": self.batch_size, "batches": self._batches}

    def set_state(self, state: dict[str, int]) -> None:
        """Go on where an iterator with the same arguments stood. No skipped sample is loaded."""
        for name in ("size", "batch_size"):
            if state[name] != getattr(self, name):
                raise DataError(
                    f"The saved iterator had a `{name}` of {state[name]}, "
                    f"but this one has {getattr(self, name)}."
                )
        if (skipped := state["batches"] - self._batches) < 0:
            raise DataError("This iterator is past the saved position. Restore into a new one.")
        if skipped:
            self._cursor.advance((skipped - bool(self._ahead)) * self.batch_size)
            self._batches, self.epoch = state["batches"], self._cursor.epoch
            self._ahead = self._request() if self._reader else None

    def register_epoch_begin_callback(self, callback: EpochCallback) -> None:
        """Call it with the number of each epoch that begins, from 1."""
        self._begin_callbacks.append(callback)

    def register_epoch_end_callback(self, callback: EpochCallback) -> None:
        """Call it with the number of each epoch that ends, from 0."""
        self._end_callbacks.append(callback)

    def close(self) -> None:
        """Stop the thread."""
        if self._reader:
            self._reader.shutdown()
            self._reader = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        return self.next()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, type: object, value: object, traceback: object) -> None:
        self.close()

    def _request(self) -> _Request | None:
        if self._stop_exhausted and self.position + self.batch_size > self.size:
            return None
        samples = self._cursor.advance(self.batch_size, wrap=not self._stop_exhausted)
        read = functools.partial(self._load, samples)
        batch = self._reader.submit(read).result if self._reader else read
        return _Request(samples, self._cursor.epoch, batch)


def data_iterator_csv_dataset(
    uri: str | os.PathLike[str],
    batch_size: int,
    shuffle: bool = False,
    rng: np.random.RandomState | None = None,
    use_thread: bool = True,
    normalize: bool = True,
    with_memory_cache: bool = True,
    with_file_cache: bool = True,
    cache_dir: str | None = None,
    epoch_begin_callbacks: Iterable[EpochCallback] = [],
    epoch_end_callbacks: Iterable[EpochCallback] = [],
    stop_exhausted: bool = False,
) -> DataIterator:
    """Iterate over the dataset that the CSV file `uri` describes.

    `normalize` scales images to the range 0 to 1. Decoded files are kept in memory, up to 1 GiB,
    `with_memory_cache`, and beyond that in a temporary file `with_file_cache`. As in nnabla,
    numbers are float32 with the file cache and float64 without. `cache_dir` must be None.
    """
    if cache_dir is not None:
        raise DataError(
            f"`cache_dir` is {cache_dir!r}, but only `CreateCache` writes cache folders."
        )
    dataset = CsvDataset(uri, normalize, ArrayCache(with_memory_cache, with_file_cache))
    single_precision = dataset.numeric_variables if with_file_cache else ()

    def load(samples: np.ndarray) -> Batch:
        batch = {name: dataset.take(name, samples) for name in dataset.variables}
        batch |= {name: batch[name].astype(np.float32) for name in single_precision}
        return tuple(batch.values())

    if shuffle:
        rng = rng or np.random.RandomState(order.DEFAULT_SEED)
        orders = order.shuffled(len(dataset), rng, with_memory_cache, with_file_cache)
    else:
        orders = order.in_sequence(len(dataset))
    iterator = DataIterator(load, dataset.variables, orders, batch_size, use_thread, stop_exhausted)
    for callback in epoch_begin_callbacks:
        iterator.register_epoch_begin_callback(callback)
    for callback in epoch_end_callbacks:
        iterator.register_epoch_end_callback(callback)
    return iterator
