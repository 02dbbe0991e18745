"""Writing CSV files, in UTF-8 with commas."""

import codecs
import contextlib
import csv
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from nevel.data.notation import as_text
from nevel.formats.atomic import atomic_write
from nevel.formats.streams import write_bytes


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """For rows that hold no text of a user's."""
    write_bytes(path, as_csv(rows))


def as_csv(rows: Iterable[Iterable[object]], line_ending: str = "\n") -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator=line_ending).writerows(rows)
    return text.getvalue().encode()


@contextlib.contextmanager
def csv_file(path: Path) -> Iterator[Callable[[Iterable[str]], object]]:
    """A function that writes a row. No cell becomes a formula in a spreadsheet."""
    with atomic_write(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
        yield lambda cells: writer.writerow(map(as_text, cells))
