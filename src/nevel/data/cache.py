"""Arrays that are kept, so that later epochs need not make them again."""

import os
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import IO, NamedTuple

import numpy as np

from nevel.base.config import setting
from nevel.data.errors import DataSourceWithFileCacheError


def memory_budget() -> int:
    """The most bytes that one dataset keeps in memory."""
    return setting("DATA_ITERATOR", "data_source_buffer_max_size", int)


class _Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class ArrayCache:
    """Keeps arrays `in_memory` up to the budget, and the rest in a temporary file if `on_disk`.

    The file has no name, so it goes with the cache even if the process is killed.
    """

    def __init__(self, in_memory: bool = False, on_disk: bool = False) -> None:
        self.in_memory, self.on_disk = in_memory, on_disk
        self._room = memory_budget()
        self._entries: dict[Hashable, np.ndarray | _Stored] = {}
        self._file: IO[bytes] | None = None
        self._lock, self._owner = threading.Lock(), os.getpid()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable) -> np.ndarray | None:
        entry = self._entries.get(key)
        if not isinstance(entry, _Stored):
            return entry
        array = np.empty(entry.shape, entry.dtype)
        with self._lock:
            file, buffer = self._spill_file(), array.reshape(-1).view(np.uint8).data
            if self._is_forked():
                os.preadv(file.fileno(), [buffer], entry.offset)
            else:
                file.seek(entry.offset)
                file.readinto(buffer)  # type: ignore[attr-defined]
            self._hold(key, array)
        return array

    def put(self, key: Hashable, array: np.ndarray) -> None:
        with self._lock:
            if key in self._entries or self._hold(key, array):
                return
            if not self.on_disk or self._is_forked():
                return
            if array.dtype.hasobject:
                raise DataSourceWithFileCacheError("A file cache cannot hold Python objects.")
            file = self._spill_file()
            offset = file.seek(0, os.SEEK_END)
            file.write(array.tobytes())
            file.flush()
            self._entries[key] = _Stored(offset, array.shape, array.dtype)

    def _is_forked(self) -> bool:
        """A fork shares the file and the place in it, so it must neither write nor seek."""
        return os.getpid() != self._owner

    def _hold(self, key: Hashable, array: np.ndarray) -> bool:
        if not self.in_memory or array.nbytes > self._room:
            return False
        self._room -= array.nbytes
        self._entries[key] = array
        return True

    def _spill_file(self) -> IO[bytes]:
        if self._file is None:
            folder = setting("DATA_ITERATOR", "data_source_file_cache_location", str)
            self._file = tempfile.TemporaryFile(dir=folder or None)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        return self._file
