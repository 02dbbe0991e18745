"""The lines of the text files that go with a .rec file."""

import io
from collections.abc import Iterator
from pathlib import Path

from nevel.data.errors import DataError
from nevel.data.text import read_text
from nevel.imagenet.recordio import MAGIC


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, stripped and counted from 1."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:  # it may be far larger than the memory
                raise DataError(f"{path} holds records, but an .idx or .lst file is needed here.")
    lines = map(str.strip, io.StringIO(read_text(path), newline=None))
    return ((number, line) for number, line in enumerate(lines, 1) if line)
