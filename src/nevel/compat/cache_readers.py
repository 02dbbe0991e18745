"""nnabla's helpers for reading cache files ahead. Our iterators read whole batches ahead."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from nevel.data.chunks import read_chunk
from nevel.data.errors import DataError
from nevel.data.locations import inside, locate

Arrays = dict[str, np.ndarray]


class CachePrefetcher:
    """Reads one cache file at a time on a thread."""

    def __init__(self, cachedir: str | os.PathLike[str], variables: Sequence[str]) -> None:
        self._folder, self._variables = locate(cachedir), variables
        self._pool = ThreadPoolExecutor(1, "nevel-cache")
        self._reading: Future[Arrays] | None = None
        self.file_name: str | None = None

    def read_cache(self, file_name: str, variables: Sequence[str]) -> Arrays:
        """A file's arrays, at once."""
        location = locate(file_name) if os.path.exists(file_name) else None
        return read_chunk(location or inside(self._folder, file_name), variables)

    def request(self, cache_file_name: str) -> None:
        self.file_name = cache_file_name
        self._reading = self._pool.submit(self.read_cache, cache_file_name, self._variables)

    def check_if_hit(self, fn: str) -> bool:
        return fn == self.file_name

    def read(self) -> Arrays:
        """The arrays of the file that was requested last."""
        if self._reading is None:
            raise DataError("No cache file has been requested.")
        reading, self._reading, self.file_name = self._reading, None, None
        return reading.result()

    def close(self) -> None:
        self._pool.shutdown()


class CacheReaderWithPrefetch:
    """Reads up to `num_threads` cache files ahead."""

    def __init__(
        self, cachedir: str | os.PathLike[str], num_threads: int, variables: Sequence[str]
    ) -> None:
        self._readers = [CachePrefetcher(cachedir, variables) for _ in range(max(num_threads, 1))]

    def open_and_prefetch_cache(self, file_name: str, file_names_to_prefetch: list[str]) -> Arrays:
        """A file's arrays. The names that are then read ahead are taken off the list."""
        hits = (reader for reader in self._readers if reader.check_if_hit(file_name))
        if (reader := next(hits, None)) is None:
            (reader := self._readers[0]).request(file_name)
        arrays = reader.read()
        for reader in self._readers:
            if reader.file_name is None and file_names_to_prefetch:
                reader.request(file_names_to_prefetch.pop(0))
        return arrays

    def close(self) -> None:
        for reader in self._readers:
            reader.close()
