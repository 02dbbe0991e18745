"""Walks every kind of iterator through some epochs, and prints what it saw. nnabla runs this too.

Where nnabla's memory cache repeats the first order, that epoch is left out.
"""

import itertools
import json
import os

import numpy as np

from nnabla.config import nnabla_config
from nnabla.utils import data_iterator as iterators
from nnabla.utils.create_cache import CreateCache
from nnabla.utils.data_source import DataSource
from nnabla.utils.data_source_implements import CsvDataSource

SIZE, EPOCHS = 12, 5


class Noisy(DataSource):
    """Draws its orders and its noise from one generator, so that every call to it shows."""

    def __init__(self, shuffle, rng):
        super().__init__(shuffle, rng)
        self._size, self._variables = SIZE, ("row", "noise")
        self.reset()

    def reset(self):
        self.rows = self._rng.permutation(SIZE) if self.shuffle else np.arange(SIZE)
        super().reset()

    def _get_data(self, position):
        return self.rows[position], np.array([self._rng.randint(100)])


def folder(name):
    os.makedirs(name, exist_ok=True)
    return os.path.abspath(name)


def make(kind, batch, shuffle, memory, file):
    rng, caches = np.random.RandomState(1), (memory, file)
    if kind == "own":
        return iterators.data_iterator(Noisy(shuffle, rng), batch, rng, False, *caches)
    if kind == "simple":
        load = lambda row: (row, [row / 2])  # noqa: E731
        return iterators.data_iterator_simple(load, SIZE, batch, shuffle, rng, False, *caches)
    if kind == "concat":
        parts = [CsvDataSource(name, shuffle, rng) for name in ("five.csv", "seven.csv")]
        return iterators.data_iterator_concat_datasets(parts, batch, shuffle, rng, False, *caches)
    if kind.startswith("."):
        name = folder(f"made{kind}")
        return iterators.data_iterator_cache(name, batch, shuffle, rng, False, True, memory)
    kept = folder("kept") if kind == "kept" and file else None
    arguments = batch, shuffle, rng, False, True, memory, file, kept
    return iterators.data_iterator_csv_dataset("all.csv", *arguments)


def walk(iterator, repeats):
    steps, samples = [], []
    while iterator.epoch < EPOCHS:
        batch = iterator.next()
        steps.append([iterator.epoch, [array.dtype.name for array in batch]])
        samples += zip(*(array.tolist() for array in batch))  # noqa: B905
    if repeats:
        del samples[iterator.size : 2 * iterator.size]
    return [steps, samples]


def walks():
    for name, rows in [("all", range(SIZE)), ("five", range(5)), ("seven", range(5, SIZE))]:
        with open(f"{name}.csv", "w") as file:
            file.write("y,x__0,x__1\n" + "".join(f"{row},0.1,{-row}\n" for row in rows))
    nnabla_config.set("DATA_ITERATOR", "data_source_file_cache_size", "5")
    nnabla_config.set("DATA_ITERATOR", "data_source_file_cache_num_of_threads", "1")  # no races
    for kind in (".h5", ".npy"):
        nnabla_config.set("DATA_ITERATOR", "cache_file_format", kind)
        CreateCache("all.csv", shuffle=True).create(folder(f"made{kind}"))
    seen, kinds = {}, ["own", "simple", "csv", "kept", "concat", ".npy", ".h5"]
    for case in itertools.product(kinds, [5, 17], [0, 1], [0, 1], [0, 1]):
        with make(*case) as iterator:
            seen[str(case)] = walk(iterator, repeats=case[2] and case[3])
    for case in itertools.product(["own", "simple", "csv"], [3], [0, 1], [0], [0]):
        for rank, cached in itertools.product([0, 4], [False, True]):
            with make(*case).slice(np.random.RandomState(2), 5, rank, use_cache=cached) as part:
                seen[str((*case, rank, cached))] = walk(part, repeats=case[2] and cached)
    return seen


if __name__ == "__main__":
    print(json.dumps(walks()))
