"""An executor's outputs as cells of the result table, with files for matrices and images."""

import math
from pathlib import Path

import numpy as np

from nevel.array import Shape
from nevel.base.logger import logger
from nevel.formats.atomic import atomic_write
from nevel.media.images import write_image

_FILES_PER_FOLDER = 1000


class OutputColumns:
    """The columns of one output, whose samples have `shape`. `number` tells its folders apart."""

    def __init__(self, name: str, shape: Shape, number: int, outdir: Path, subfolder: str) -> None:
        self._number, self._outdir, self._subfolder = number, outdir, subfolder
        if len(shape) == 2:
            count = 1
        elif len(shape) == 3:
            count = 1 if shape[0] == 3 else shape[0]
        else:
            count = math.prod(shape)
        self.headings = [name] if count == 1 else [f"{name}__{i}" for i in range(count)]

    def cells(self, row: int, value: np.ndarray) -> list[str]:
        """Write the files that one sample's output needs, and return its cells."""
        if value.ndim == 2:
            cell = self._new_file(row, f"{row}.csv")
            with atomic_write(self._outdir / cell) as file:
                file.writelines(f"{','.join(_texts(line))}\n".encode() for line in value)
            return [cell]
        if value.ndim != 3:
            return _texts(value.ravel())
        if np.isnan(value).any():
            logger.warning("Output %d of sample %d holds NaN, drawn as black.", self._number, row)
        pixels = np.clip(np.nan_to_num(value) * 255, 0, 255).astype(np.uint8)
        if len(self.headings) == 1:
            images = {f"{row}.png": pixels}
        else:
            images = {f"{i}_{row}.png": channel[None] for i, channel in enumerate(pixels)}
        cells = [self._new_file(row, name) for name in images]
        for cell, image in zip(cells, images.values(), strict=True):
            write_image(self._outdir / cell, image)
        return cells

    def _new_file(self, row: int, name: str) -> str:
        folder = Path(self._subfolder, f"{self._number}_{row // _FILES_PER_FOLDER:04d}")
        (self._outdir / folder).mkdir(parents=True, exist_ok=True)
        return ("" if folder.is_absolute() else "./") + (folder / name).as_posix()


def _texts(values: np.ndarray) -> list[str]:
    """The shortest digits that give each float32 back."""
    return [str(value) for value in values.astype(np.float32)]
