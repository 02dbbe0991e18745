"""A dataset that a project names. Nothing that it points to is opened until it is iterated."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from numpy.random import RandomState

from nevel.data import CreateCache, DataIterator, data_iterator_cache, data_iterator_csv_dataset
from nevel.data.folders import is_stale
from nevel.project.errors import ProjectError


@dataclasses.dataclass(eq=False)
class Dataset:
    uri: str
    cache_dir: str
    normalize: bool
    data_iterator: Callable[[], DataIterator] | None
    """Opens a new iterator at each call. It is None without `prepare_data_iterator`."""


def create_dataset(
    uri: str,
    batch_size: int,
    shuffle: bool,
    no_image_normalization: bool,
    cache_dir: str,
    overwrite_cache: bool,
    create_cache_explicitly: bool,
    prepare_data_iterator: bool | None,
    dataset_index: int,
) -> Dataset:
    """The dataset with these fields of a `Dataset` message. Its place in the file seeds its order.

    A `cache_dir` that is empty or stale is filled on first use: at once with
    `create_cache_explicitly`, or else by the iterator that reads the CSV file.
    """
    normalize, rng = not no_image_normalization, RandomState(dataset_index)

    def iterate() -> DataIterator:
        nonlocal overwrite_cache
        cached = cache_dir and any(Path(cache_dir).glob("*"))
        if not cached or (uri and (overwrite_cache or is_stale(cache_dir, uri))):
            if not uri:
                raise ProjectError(f"Dataset {dataset_index} has no uri; give it a CSV file.")
            overwrite_cache = False
            if not (cache_dir and create_cache_explicitly):
                return data_iterator_csv_dataset(
                    uri, batch_size, shuffle, rng, normalize=normalize, cache_dir=cache_dir or None
                )
            CreateCache(uri, RandomState(dataset_index), shuffle).create(cache_dir, normalize=False)
        return data_iterator_cache(cache_dir, batch_size, shuffle, rng, normalize=normalize)

    return Dataset(uri, cache_dir, normalize, None if prepare_data_iterator is False else iterate)
