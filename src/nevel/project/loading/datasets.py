"""A dataset that a project names. Nothing that it points to is opened until it is iterated."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from numpy.random import RandomState

from nevel.data import CreateCache, DataIterator, data_iterator_cache, data_iterator_csv_dataset
from nevel.data.staleness import is_stale
from nevel.project.errors import ProjectError
from nevel.project.locating import locate


@dataclasses.dataclass(eq=False)
class Dataset:
    """The fields of a `Dataset` message. Its place in the file, `dataset_index`, seeds its order.

    A `cache_dir` that is empty or stale is filled on first use: at once with
    `create_cache_explicitly`, or else by the iterator that reads the CSV file.
    """

    uri: str
    batch_size: int
    shuffle: bool
    no_image_normalization: bool
    cache_dir: str
    overwrite_cache: bool
    create_cache_explicitly: bool
    prepare_data_iterator: bool | None
    dataset_index: int
    home: Path = Path()
    """The project's folder, where `uri` is looked for as well as in the working folder."""

    def __post_init__(self) -> None:
        self.normalize = not self.no_image_normalization
        self.data_iterator = None if self.prepare_data_iterator is False else self._iterate
        """Opens a new iterator at each call."""
        self._rng, self._sharers = RandomState(self.dataset_index), [self]

    @property
    def _file(self) -> str:
        return locate(self.uri, self.home)

    @property
    def _cache(self) -> str:
        """Empty if `cache_dir` is on a drive of the machine that the project came from."""
        path = PureWindowsPath(self.cache_dir)
        is_of_windows = path.is_absolute() and not self.cache_dir.startswith("/")
        is_here = os.path.exists(path.anchor) or os.path.exists(self.cache_dir)
        return "" if is_of_windows and not is_here else self.cache_dir

    def _iterate(self) -> DataIterator:
        for each in self._sharers:
            if each._cache and each.create_cache_explicitly and each._must_read_csv():
                creator = CreateCache(each._file, RandomState(each.dataset_index), each.shuffle)
                creator.create(each.cache_dir, normalize=False)
                each.overwrite_cache = False
        order = self.batch_size, self.shuffle, self._rng
        if not self._must_read_csv():
            return data_iterator_cache(self.cache_dir, *order, normalize=self.normalize)
        self.overwrite_cache = False
        return data_iterator_csv_dataset(
            self._file, *order, normalize=self.normalize, cache_dir=self._cache or None
        )

    def _must_read_csv(self) -> bool:
        if self.cache_dir and any(Path(self.cache_dir).glob("*")):
            return bool(self.uri) and (self.overwrite_cache or is_stale(self.cache_dir, self._file))
        if not self.uri:
            raise ProjectError(f"Dataset {self.dataset_index} has no uri; give it a CSV file.")
        return True


def share_caches(datasets: Iterable[Dataset]) -> None:
    """Have those with one cache folder fill it together, lest one do so while another reads."""
    by_folder: dict[str, list[Dataset]] = {}
    for dataset in datasets:
        dataset._sharers = by_folder.setdefault(dataset.cache_dir, [])
        dataset._sharers.append(dataset)
