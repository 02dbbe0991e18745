"""A dataset that a project names. Nothing that it points to is opened until it is iterated."""

import dataclasses
import functools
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

    A `cache_dir` is filled on first use, whether or not `create_cache_explicitly` asks for it.
    """
    normalize = not no_image_normalization

    def iterate() -> DataIterator:
        cached = bool(cache_dir) and any(Path(cache_dir).glob("*"))
        if not uri and not cached:
            raise ProjectError(f"Dataset {dataset_index} has no uri and no cache; give it a CSV.")
        if cache_dir and not cached:
            CreateCache(uri).create(cache_dir, normalize=False)
        opener: Callable[..., DataIterator] = functools.partial(data_iterator_cache, cache_dir)
        if not cache_dir or (cached and uri and (overwrite_cache or is_stale(cache_dir, uri))):
            opener = functools.partial(data_iterator_csv_dataset, uri)
        return opener(batch_size, shuffle, RandomState(dataset_index), normalize=normalize)

    return Dataset(uri, cache_dir, normalize, None if prepare_data_iterator is False else iterate)
