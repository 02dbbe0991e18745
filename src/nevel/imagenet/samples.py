"""A packed file as a source of labelled pictures, each with random numbers of its own."""

from random import Random

import numpy as np

from nevel.base.logger import logger
from nevel.data.errors import DataError
from nevel.imagenet.picture import Canvas, Picture
from nevel.imagenet.records import RecordFile
from nevel.imagenet.schedules import Draw

_SUSPECTS = 64


class Samples:
    """The records of `file`, of which the smallest are checked at once.

    A record without an image is far smaller than any with one. So it is found before training
    starts, with no need to touch all of a large file.
    """

    def __init__(self, file: RecordFile, seed: int, label_arrays: bool) -> None:
        self.file, self._seed, self._label_arrays = file, seed, label_arrays
        self._warned = False
        if not len(file):
            raise DataError(f"{file.path} has no records, or its index lists none.")
        sizes = np.diff(file.offsets, append=file.size)
        for number in np.sort(np.argsort(sizes, kind="stable")[:_SUSPECTS]):
            with file.naming(number):
                Picture(file[number].image)

    def __len__(self) -> int:
        return len(self.file)

    def read(self, draw: Draw, canvas: Canvas | None = None) -> tuple[Picture, float, Random]:
        """The picture, its label, and the generator for its augmentation."""
        record = self.file[draw.record]
        if len(record.labels) > 1:
            self._meet_label_array(draw.record, len(record.labels))
        with self.file.naming(draw.record):
            picture = Picture(record.image, canvas=canvas)
        return picture, record.labels[0], Random(f"{self._seed} {draw.lap} {draw.record}")

    def _meet_label_array(self, number: int, count: int) -> None:
        finding = f"it has {count} labels, and a batch has room for one"
        if not self._label_arrays:
            raise self.file.error(number, finding)
        if not self._warned:
            self._warned = True
            logger.warning(f"{self.file.error(number, finding)} Such records give their first.")
