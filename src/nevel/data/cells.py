"""The files that a dataset's cells name: decoded on several threads, kept, checked and scaled."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nevel.base.config import positive, setting
from nevel.base.cores import own_cores
from nevel.base.errors import NevelError
from nevel.data import loaders
from nevel.data.cache import ArrayCache
from nevel.data.errors import DataError, MissingDataError, TransferError
from nevel.data.locations import Location, extension, open_beside
from nevel.data.table import place
from nevel.data.threads import for_each, for_each_light

_OURS = frozenset(loaders.LOADERS.values())
_HEAVY = 1 << 16
"""Bytes of content, from which decoding a file takes longer than the Python around it."""


class Cell(NamedTuple):
    name: str
    row: int
    column: int


class CellFiles:
    """Reads for the CSV file at `path`. `normalize` scales images to the range 0 to 1."""

    def __init__(self, path: Location, normalize: bool, cache: ArrayCache) -> None:
        self.path, self.normalize, self._cache = path, normalize, cache
        self.threads = setting("DATA_ITERATOR", "data_source_file_cache_num_of_threads", positive)
        if not isinstance(path, str):  # only a server keeps more threads busy than there are cores
            self.threads = min(self.threads, len(own_cores()))

    def read(self, cells: Sequence[Cell], like: tuple[Cell, np.ndarray] | None) -> np.ndarray:
        """A new array with these files. They must be `like` a given one, or else like the first."""
        model, expected = like or (cells[0], self.content(cells[0]))
        # Pixels are scaled straight into the batch. Other files may yet widen its type.
        scaled = np.empty((len(cells), *expected.shape)) if self._scale(model, expected) else None
        values = [expected] * len(cells)

        def fill(number: int) -> None:
            cell = cells[number]
            content = expected if cell == model else self.content(cell)
            self._check(cell, content, model, expected)
            scale = self._scale(cell, content)
            if scaled is not None:
                np.multiply(content, scale or 1.0, out=scaled[number])
            else:
                values[number] = content * scale if scale else content

        is_quick = all(cell.name in self._cache for cell in cells)
        is_ours = all(_loader(cell) in _OURS for cell in cells)  # others are called in order
        share = for_each if expected.nbytes >= _HEAVY else for_each_light
        share(fill, len(cells), self.threads if is_ours and not is_quick else 1)
        return np.stack(values) if scaled is None else scaled

    def content(self, cell: Cell) -> np.ndarray:
        """A file's array. An image is not yet scaled, and so takes less room in the cache."""
        if (content := self._cache.get(cell.name)) is not None:
            return content
        loader = _loader(cell)
        try:
            with open_beside(self.path, cell.name) as file:
                content = np.asarray(loader(file, normalize=self.normalize and loader not in _OURS))
        except (MissingDataError, TransferError) as error:
            raise type(error)(f"{self._place(cell)}: {error}") from error
        except (NevelError, OSError) as error:
            raise DataError(f"{self._place(cell)}: {error}") from error
        self._cache.put(cell.name, content)
        return content

    def _scale(self, cell: Cell, content: np.ndarray) -> float | None:
        if self.normalize and _loader(cell) is loaders.load_image:
            return 1 / 255 if content.dtype == np.uint8 else 1 / 65535
        return None

    def _check(self, cell: Cell, content: np.ndarray, model: Cell, expected: np.ndarray) -> None:
        if content.shape != expected.shape:
            problem = f"has shape {content.shape}, but {model.name} has {expected.shape}"
        elif content.dtype != expected.dtype and self._has_a_depth(cell):
            problem = f"is {content.dtype}, but {model.name} is {expected.dtype}"
        else:
            return
        raise DataError(f"{self._place(cell)}: {cell.name} {problem}.")

    def _has_a_depth(self, cell: Cell) -> bool:
        """Whether the values mean something else in another type."""
        loader = _loader(cell)
        return loader is loaders.load_audio or (loader is loaders.load_image and not self.normalize)

    def _place(self, cell: Cell) -> str:
        return place(self.path, cell.row, cell.column)


def _loader(cell: Cell) -> Callable[..., np.ndarray]:
    return loaders.LOADERS[extension(cell.name)]
