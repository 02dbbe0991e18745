"""Read and write a .rec file, with its .idx file."""

import contextlib
import os
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nevel.base.logger import logger
from nevel.data.errors import DataError, MissingDataError
from nevel.formats.atomic import atomic_write
from nevel.formats.streams import StrPath
from nevel.imagenet.errors import PictureError, RecordError
from nevel.imagenet.index import index_line, read_index
from nevel.imagenet.recordio import Record, from_chunks, to_chunks


class RecordFile:
    """The records of a file, numbered in the order of their offsets. Any thread may read them.

    Without an index, the file is read through once, and a record's key is its id. The file is not
    mapped into memory, which would crash the process if the file shrank or its server failed.
    """

    def __init__(self, path: StrPath, index: StrPath | None = None) -> None:
        self.path = Path(path)
        try:
            self._file = self.path.open("rb", buffering=0)
        except FileNotFoundError as error:
            raise MissingDataError(f"{path} does not exist.") from error
        self.close = weakref.finalize(self, self._file.close)
        self._seeking = threading.Lock()
        self.size = os.fstat(self._file.fileno()).st_size
        self.keys, self.offsets = read_index(Path(index)) if index else self._scan()
        if index and len(self) and (unlisted := self.size - self._read(len(self) - 1)[1]) > 0:
            logger.warning(
                f"{index} lists no record in the last {unlisted:,} bytes of {path}. "
                "It may have been cut short."
            )

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, number: int) -> Record:
        return self._read(number)[0]

    def __iter__(self) -> Iterator[Record]:
        return map(self.__getitem__, range(len(self)))

    def error(self, number: int, cause: object) -> RecordError:
        """An error about a record, which says where that record is."""
        place = f"key {self.keys[number]} at offset {self.offsets[number]}"
        return RecordError(f"{self.path}, {place}: {cause}.")

    @contextlib.contextmanager
    def naming(self, number: int) -> Iterator[None]:
        """Attribute any trouble with an image to a record."""
        try:
            yield
        except PictureError as error:
            raise self.error(number, error) from error

    def _read(self, number: int) -> tuple[Record, int]:
        offset = min(int(self.offsets[number]), self.size)
        try:
            payload, end = from_chunks(self._bytes, offset, self.size)
            return Record.from_payload(payload), end
        except (ValueError, OSError) as error:
            raise self.error(number, error) from error

    def _bytes(self, count: int, offset: int) -> bytes:
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), count, offset)
        with self._seeking:
            self._file.seek(offset)
            return self._file.read(count)

    def _scan(self) -> tuple[np.ndarray, np.ndarray]:
        keys, offsets, offset = array("Q"), array("q"), 0
        while offset < self.size:
            try:
                payload, end = from_chunks(self._bytes, offset, self.size)
                keys.append(Record.from_payload(payload).id)
            except ValueError as error:
                which = f"the record after key {keys[-1]}" if keys else "the first record"
                raise RecordError(f"{self.path}, {which}, at offset {offset}: {error}.") from error
            offsets.append(offset)
            offset = end
        return np.asarray(keys), np.asarray(offsets)


def write_records(path: StrPath, records: Iterable[Record], index: StrPath | None = None) -> int:
    """Write the records under their ids as keys, and return how many there were.

    The index is `path` with the ending .idx, unless it is named. An error changes neither file.
    Ids must differ, as MXNet finds only one of the records that share a key.
    """
    index = Path(path).with_suffix(".idx") if index is None else index
    if os.path.realpath(index) == os.path.realpath(path):
        raise DataError(f"{path} cannot hold both the records and their index.")
    keys, offset = set[int](), 0
    with atomic_write(index) as lines, atomic_write(path) as chunks:
        for record in records:
            try:
                if record.id in keys:
                    raise ValueError("an earlier record has that key; give each its own `id`")
                stored = to_chunks(record.payload())
            except ValueError as error:
                raise RecordError(f"{path}, key {record.id} at offset {offset}: {error}.") from None
            chunks.write(stored)
            lines.write(index_line(record.id, offset))
            keys.add(record.id)
            offset += len(stored)
        lines.flush()  # so that a full disk shows before either file is replaced
    return len(keys)
