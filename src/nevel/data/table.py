"""CSV files as people save them: rows of trimmed cells, whatever the delimiter and encoding."""

import csv
import io
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nevel.data.errors import DataError
from nevel.data.locations import Location, read_bytes
from nevel.data.notation import Notation
from nevel.data.plain import read_matrix
from nevel.data.text import decode

DELIMITERS = ",;\t"
SAMPLE_ROWS = 50
"""The delimiter and the header are found in this many rows at the top."""


class Row(NamedTuple):
    number: int
    """From 1, counting blank rows too, as a spreadsheet shows it."""
    cells: list[str]
    """Without the empty cells at the end."""


def place(path: Location, row: int, column: int) -> str:
    """A cell, for a message. `column` is an index into the row's cells."""
    return f"{path}, row {row}, column {column + 1}"


class Table:
    """The rows of a CSV file that are not blank. They are parsed anew on each pass.

    `plausibility` rates the first rows as each delimiter would split them, and the best one wins.
    `content` is the file's bytes, if they have been read already.
    """

    def __init__(
        self,
        path: Location,
        plausibility: Callable[[list[Row]], tuple[float, ...]],
        content: bytes | None = None,
    ) -> None:
        self.path = path
        # Kept as UTF-8, because a stream over a string would copy it at four bytes a character.
        self._utf8 = decode(read_bytes(path) if content is None else content, path).encode()

        def rating(delimiter: str) -> tuple[float, ...]:
            try:
                rows = list(itertools.islice(self._split(delimiter), SAMPLE_ROWS))
            except DataError:
                return (False,)
            return (True, *plausibility(rows)) if rows else (True, math.inf)

        present = [d for d in DELIMITERS if d == "," or d.encode() in self._utf8]
        self.delimiter = max(present, key=rating) if len(present) > 1 else ","
        if next(iter(self), None) is None:
            raise DataError(f"{path} is empty.")

    def __iter__(self) -> Iterator[Row]:
        return self._split(self.delimiter)

    def place(self, row: int, column: int) -> str:
        return place(self.path, row, column)

    def notation(self, rows: Iterable[Row], columns: list[int]) -> Notation:
        """The one notation in which these cells are numbers. `1,234` alone fits both."""
        if self.delimiter == "," and b'"' not in self._utf8:
            return Notation.POINT  # no cell can hold a comma
        witnesses: dict[Notation, str] = {}
        doubt = None
        for row in rows:
            for column in columns:
                cell = row.cells[column] if column < len(row.cells) else ""
                if "," not in cell and "." not in cell:
                    continue
                fits = [notation for notation in Notation if notation.plain(cell) is not None]
                if len(fits) == 1 and fits[0] not in witnesses:
                    witnesses[fits[0]] = f"{cell!r} in row {row.number}, column {column + 1}"
                # Semicolons are the mark of the countries where a point groups thousands.
                elif len(fits) == 2 and not doubt and ("," in cell or self.delimiter == ";"):
                    doubt = f"{self.place(row.number, column)}: the {cell[-4]!r} in {cell!r}"
        if len(witnesses) == 2:
            raise DataError(
                f"{self.path} mixes decimal points ({witnesses[Notation.POINT]}) with decimal "
                f"commas ({witnesses[Notation.COMMA]}). Use one or the other."
            )
        if doubt and not witnesses:
            raise DataError(
                f"{doubt} may be a decimal mark or may group thousands, and no other cell settles "
                "it. Write the numbers without grouping, or with another count of decimals."
            )
        return next(iter(witnesses), Notation.POINT)

    def numbers(self, row: Row, columns: list[int], notation: Notation) -> list[float]:
        """These cells of the row, which must all be numbers."""
        if notation is Notation.POINT:
            try:
                return [float(row.cells[column]) for column in columns]
            except (ValueError, IndexError):
                pass
        return [self._number(row, column, notation) for column in columns]

    def matrix(self, first_row: int, width: int) -> np.ndarray | None:
        """All rows from this one on, read at speed, if each is a line of `width` plain numbers."""
        if b'"' in self._utf8:
            return None
        return read_matrix(self._utf8, first_row - 1, self.delimiter, width)

    def cell(self, row: Row, column: int) -> str:
        """A cell that must not be empty."""
        if column >= len(row.cells) or not row.cells[column]:
            raise DataError(f"{self.place(row.number, column)}: the cell is empty or missing.")
        return row.cells[column]

    def _number(self, row: Row, column: int, notation: Notation) -> float:
        cell = self.cell(row, column)
        if (plain := notation.plain(cell)) is None:
            raise DataError(f"{self.place(row.number, column)}: {cell!r} is not a number.")
        return float(plain)

    def _split(self, delimiter: str) -> Iterator[Row]:
        # The added blank line comes out as an empty record, unless an open quote swallows it.
        text = io.TextIOWrapper(io.BytesIO(self._utf8), "utf-8", newline="")
        lines = itertools.chain(text, ["\n"])
        records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        number, following = 0, [""]
        try:
            for number, pair in enumerate(itertools.pairwise(records), start=1):
                record, following = pair
                cells = [cell.strip() for cell in record]
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not (number == 1 and cells[0].startswith("sep=")):  # Excel's hint
                    yield Row(number, cells)
        except csv.Error as error:
            raise DataError(f"{self.path}, line {records.line_num}: {error}.") from error
        if following and self._utf8:
            raise DataError(f"{self.path}, row {number + 1}: a quote is never closed.")
