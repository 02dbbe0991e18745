"""Which part of an image becomes a sample, and how DALI chooses that part."""

import abc
import math
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from nevel.imagenet.picture import Picture

AREAS = (0.08, 1.0)
RATIOS = (3 / 4, 4 / 3)
TRIES = 10


class Span(NamedTuple):
    """A stretch of one axis, in pixels. Pixel `i` covers `i` to `i + 1`."""

    start: float
    length: float

    @property
    def end(self) -> float:
        return self.start + self.length


class Cut(NamedTuple):
    """The window of an image that is resampled to the size of a sample."""

    rows: Span
    columns: Span
    mirror: bool = False
    isolated: bool = False
    """Whether it is cropped first, so that the filter sees no pixel around it."""


class View(NamedTuple):
    """What a transform makes of an image: RGB bytes, and a cut of those."""

    pixels: np.ndarray
    cut: Cut

    @classmethod
    def whole(cls, pixels: np.ndarray, mirror: bool = False) -> "View":
        return cls(pixels, Cut(Span(0, pixels.shape[0]), Span(0, pixels.shape[1]), mirror))


@dataclass(frozen=True)
class Cutter(abc.ABC):
    """A transform that only chooses a cut. It can do so before the image is decoded."""

    size: tuple[int, int]
    halving: bool
    """Whether a JPEG is decoded at half size, or less, while the cut stays as large as `size`."""

    @abc.abstractmethod
    def cut(self, height: int, width: int, random: Random) -> Cut: ...

    def __call__(self, picture: Picture, random: Random) -> View:
        cut = self.cut(picture.height, picture.width, random)
        spare = min(cut.rows.length / self.size[0], cut.columns.length / self.size[1])
        shrink = next((n for n in (8, 4, 2) if n <= spare), 1) if self.halving else 1
        pixels = picture.pixels(shrink)
        if pixels.shape[:2] != (picture.height, picture.width):
            rows, columns = (Span(start / shrink, length / shrink) for start, length in cut[:2])
            cut = cut._replace(rows=rows, columns=columns)
        return View(pixels, cut)


@dataclass(frozen=True)
class RandomCut(Cutter):
    """For training: a window of random area, shape and place, mirrored half of the time."""

    isolated: bool

    def cut(self, height: int, width: int, random: Random) -> Cut:
        for _ in range(TRIES):
            area = random.uniform(*AREAS) * height * width
            ratio = math.exp(random.uniform(*map(math.log, RATIOS)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                break
        else:
            rows, columns = min(height, int(width / RATIOS[0])), min(width, int(height * RATIOS[1]))
        top, left = random.randint(0, height - rows), random.randint(0, width - columns)
        return Cut(Span(top, rows), Span(left, columns), random.random() < 0.5, self.isolated)


@dataclass(frozen=True)
class CentralCut(Cutter):
    """For validation: the middle of the image, once its shorter side has `shorter` pixels."""

    shorter: int

    def cut(self, height: int, width: int, random: Random) -> Cut:
        step = min(height, width) / self.shorter

        def middle(side: int, size: int) -> Span:
            # The longer side is rounded, and both of its ends give way so that the scale is kept.
            resized = int(side / step + 0.5)
            offset = (resized - size + 1) // 2
            return Span((side - resized * step) / 2 + offset * step, size * step)

        return Cut(middle(height, self.size[0]), middle(width, self.size[1]))
