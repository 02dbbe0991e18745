"""The .idx file: a line for each record, with its key and the offset of its first chunk."""

from array import array
from pathlib import Path

import numpy as np

from nevel.data.errors import DataError
from nevel.imagenet.lines import numbered_lines


def index_line(key: int, offset: int) -> bytes:
    return b"%d\t%d\n" % (key, offset)


def read_index(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The keys and the offsets, in the order of the offsets."""
    keys, offsets = array("Q"), array("q")
    for number, line in numbered_lines(path):
        try:
            key, offset = map(int, line.split())
            if offset < 0:
                raise ValueError
            keys.append(key)
            offsets.append(offset)
        except (ValueError, OverflowError):
            raise DataError(
                f"{path}, line {number}: expected a key and an offset, as two whole numbers from 0 "
                f"up with a tab between them, but found {line[:60]!r}."
            ) from None
    order = np.argsort(offsets, kind="stable")
    ordered_keys, ordered_offsets = np.asarray(keys)[order], np.asarray(offsets)[order]
    for twin in np.flatnonzero(np.diff(ordered_offsets) == 0)[:1]:
        raise DataError(
            f"{path}: the keys {ordered_keys[twin]} and {ordered_keys[twin + 1]} both have the "
            f"offset {ordered_offsets[twin]}."
        )
    return ordered_keys, ordered_offsets
