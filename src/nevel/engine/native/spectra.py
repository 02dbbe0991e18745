"""Winograd's transforms, between patches of channels-last images and their spectra.

Each is `M @ patch @ M.T` for a small constant matrix M, done on vectors of channels.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from nevel.engine.native.axes import LINE, blocks
from nevel.engine.native.correlation import Correlation
from nevel.engine.native.kernel import Finishing, Kernel

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.vector import Vector

Matrix = tuple[tuple[float, ...], ...]

_CHANNEL_BLOCK = 256  # so that a half-transformed patch stays in the first-level cache
_PATCHES_PER_TASK = 8


class Patches(NamedTuple):
    """A grid of patches over each image, `step` apart, which may reach beyond its edges."""

    images: int
    size: tuple[int, ...]
    channels: int
    grid: tuple[int, ...]
    step: int
    corner: tuple[int, ...] = (0, 0)

    @property
    def total(self) -> int:
        return self.images * math.prod(self.grid)

    @property
    def elements(self) -> int:
        return self.images * math.prod(self.size) * self.channels

    def locate(self, b: Builder, patch: Int) -> tuple[Int, Int, Int]:
        """The image of a patch, and the row and the column where it starts."""
        image, down, across = b.digits(patch, (self.images, *self.grid))
        return image, down * self.step + self.corner[0], across * self.step + self.corner[1]

    def offset(self, image: Int, row: Int, column: Int) -> Int:
        return ((image * self.size[0] + row) * self.size[1] + column) * self.channels


class Spectra(NamedTuple):
    """An array of [group, frequency, panel, patch in the group, channel in the panel]."""

    groups: int
    frequencies: int
    panels: int
    patches: int
    width: int

    @property
    def frequency_stride(self) -> int:
        # The spare line keeps the frequencies from competing for the same cache sets.
        return self.panels * self.patches * self.width + LINE

    @property
    def group_stride(self) -> int:
        return self.frequencies * self.frequency_stride

    @property
    def shape(self) -> tuple[int, ...]:
        return self.groups, self.frequencies, self.frequency_stride

    def offset(self, b: Builder, group: Index, patch: Index, channel: Index) -> Index:
        if self.panels > 1:
            panel, lane = b.digits(channel, (self.panels, self.width))
            channel = panel * (self.patches * self.width) + lane
        return group * self.group_stride + patch * self.width + channel


@dataclass(frozen=True)
class _Transform(Kernel):
    matrix: Matrix
    patches: Patches
    spectra: Spectra

    @property
    def _grid(self) -> tuple[int, int, int]:
        runs = blocks(self.spectra.patches, _PATCHES_PER_TASK)
        return self.spectra.groups, blocks(self.patches.channels, _CHANNEL_BLOCK), runs

    @property
    def tasks(self) -> int:
        return math.prod(self._grid)

    @property
    def cost(self) -> int:
        return self.patches.total * self.spectra.frequencies * self.patches.channels // 2

    def _run(self, b: Builder, task: Int) -> tuple[Int, Int, Int, Int]:
        """A task's group, its first channel, and the end and the start of its patches there."""
        group, block, run = b.digits(task, self._grid)
        first = run * _PATCHES_PER_TASK
        end = (first + _PATCHES_PER_TASK).at_most(self.spectra.patches)
        return group, block * _CHANNEL_BLOCK, end, first

    def _width(self, b: Builder) -> int:
        narrow = b.lanes >= LINE or (self.spectra.panels > 1 and self.spectra.width % (2 * b.lanes))
        return b.lanes if narrow else 2 * b.lanes

    def _channels(self, b: Builder, first: Int) -> Iterator[tuple[Index, int]]:
        return b.vectors(self.patches.channels, self._width(b), first, _CHANNEL_BLOCK)

    def _applied(self, vectors: Sequence[Vector]) -> list[Vector]:
        terms = ([v * c for v, c in zip(vectors, row, strict=True) if c] for row in self.matrix)
        return [functools.reduce(lambda total, term: total + term, each) for each in terms]


@dataclass(frozen=True)
class ToSpectra(_Transform):
    """Operands: the images, the spectra. What lies beyond an image counts as zeros."""

    @property
    def extents(self) -> tuple[int, ...]:
        return self.patches.elements, math.prod(self.spectra.shape)

    def slices(self, operand: int, size: int) -> int:
        return self.spectra.groups if operand == 1 else 1

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        (images, out), patches, spectra = operands, self.patches, self.spectra
        made, side = len(self.matrix), len(self.matrix[0])
        group, first, end, start = self._run(b, task)
        zeros = b.zeros(_CHANNEL_BLOCK) + first * -1
        half = b.scratch(made * side * _CHANNEL_BLOCK) + first * -1
        for patch in b.loop(end, start):
            # The last group is filled up with the last patch, so that products meet no stray NaN.
            number = (group * spectra.patches + patch).at_most(patches.total - 1)
            image, top, left = patches.locate(b, number)
            for j in b.loop(side):
                pixels = [
                    (images + patches.offset(image, top + i, left + j)).if_else(
                        b.all(
                            (top + i).within(patches.size[0]), (left + j).within(patches.size[1])
                        ),
                        zeros,
                    )
                    for i in range(side)
                ]
                for channel, width in self._channels(b, first):
                    column = self._applied([(pixel + channel).load(width) for pixel in pixels])
                    for m, vector in enumerate(column):
                        (half + (j + m * side) * _CHANNEL_BLOCK + channel).store(vector)
            for i in b.loop(made):
                for channel, width in self._channels(b, first):
                    source = half + i * (side * _CHANNEL_BLOCK) + channel
                    row = [(source + j * _CHANNEL_BLOCK).load(width) for j in range(side)]
                    corner = out + spectra.offset(b, group, patch, channel)
                    for m, vector in enumerate(self._applied(row)):
                        place = corner + (i * made + m) * spectra.frequency_stride
                        place.store(vector)
                        if spectra.groups == 1:
                            (place + spectra.width).prefetch()
            if spare := spectra.panels * spectra.width - patches.channels:
                with b.when(first < 1):
                    self._clear(b, out + spectra.offset(b, group, patch, patches.channels), spare)

    def _clear(self, b: Builder, corner: Pointer, lanes: int) -> None:
        """Fill up the last panel of each frequency, as `Product` needs it."""
        for frequency in b.loop(self.spectra.frequencies):
            row = corner + frequency * self.spectra.frequency_stride
            for lane, width in b.vectors(lanes, b.lanes):
                (row + lane).store(b.constant(0, width))

    def __str__(self) -> str:
        return f"spectra of {self.patches.total}x{self.patches.channels} in {len(self.matrix)}²"


@dataclass(frozen=True)
class FromSpectra(_Transform, Finishing):
    """Operands: the spectra, the two of `direct`, the images. What falls beyond one is dropped.

    A NaN or an infinity spoils all outputs of its patch, so those are taken from `direct`.
    """

    direct: Correlation

    @property
    def row(self) -> int:
        return self.patches.channels

    @property
    def extents(self) -> tuple[int, ...]:
        direct = self.direct.extents(self.patches.images)
        return math.prod(self.spectra.shape), *direct, self.patches.elements, *self.finish.periods

    def slices(self, operand: int, size: int) -> int:
        return self.spectra.groups if operand == 0 else 1

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        source, inputs, filters, images, *others = operands
        patches, spectra = self.patches, self.spectra
        made, side = len(self.matrix), len(self.matrix[0])
        group, first, end, start = self._run(b, task)
        half = b.scratch(made * side * _CHANNEL_BLOCK) + first * -1
        for patch in b.loop(end.at_most(patches.total - group * spectra.patches), start):
            image, top, left = patches.locate(b, group * spectra.patches + patch)
            for j in b.loop(side):
                for channel, width in self._channels(b, first):
                    corner = source + spectra.offset(b, group, patch, channel)
                    places = [
                        corner + (j + i * side) * spectra.frequency_stride for i in range(side)
                    ]
                    for m, vector in enumerate(self._applied([p.load(width) for p in places])):
                        (half + (j + m * side) * _CHANNEL_BLOCK + channel).store(vector)
                    for place in places if spectra.groups == 1 else ():
                        (place + spectra.width).prefetch()
            for i in b.loop((patches.size[0] - top).at_most(made)):
                row = half + i * (side * _CHANNEL_BLOCK)
                total = b.register(b.constant(0, self._width(b)))
                for channel, width in self._channels(b, first):
                    places = [row + channel + j * _CHANNEL_BLOCK for j in range(side)]
                    vectors = self._applied([place.load(width) for place in places])
                    for place, vector in zip(places, vectors, strict=False):
                        place.store(vector)
                    more = functools.reduce(operator.add, vectors)
                    total.value = total.value + more.widened(total.width)
                columns = (patches.size[1] - left).at_most(made)
                with b.when(total.value.folded().is_not_finite()):
                    for j in b.loop(columns):
                        pixel = row + j * _CHANNEL_BLOCK
                        self._mend(b, pixel, first, inputs, filters, image, top + i, left + j)
                for j in b.loop(columns):
                    offset = patches.offset(image, top + i, left + j)
                    store = self.finish.at(b, images, others, offset)
                    for channel, width in self._channels(b, first):
                        store(channel, (row + j * _CHANNEL_BLOCK + channel).load(width))
                        for operand in self.finish.streamed(images, others, patches.elements):
                            (operand + offset + (channel + made * patches.channels)).prefetch()

    def _mend(
        self, b: Builder, pixel: Pointer, first: Int, inputs: Pointer, filters: Pointer, *place: Int
    ) -> None:
        for channel in b.loop((first + _CHANNEL_BLOCK).at_most(self.patches.channels), first):
            with b.when((pixel + channel).load(1).is_not_finite()):
                (pixel + channel).store(self.direct.at(b, inputs, filters, *place, channel))

    def __str__(self) -> str:
        return f"patches of {len(self.matrix)}²{self.finish}"
