"""Adds overlapping windows up into images: the last step of a convolution's data gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nevel.engine.native.kernel import Finishing
from nevel.engine.native.sliding import Sliding

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Int, Pointer


@dataclass(frozen=True)
class Overlap(Sliding, Finishing):
    """Operands: the windows as [image, *grid, *kernel, channel], the channels-last images."""

    @property
    def row(self) -> int:
        return self.channels

    @property
    def tasks(self) -> int:
        return self.images * self.size[0]

    @property
    def cost(self) -> int:
        return self.extents[0] // 4

    @property
    def extents(self) -> tuple[int, ...]:
        windows = self.elements(*self.grid, *self.kernel)
        return windows, self.elements(*self.size), *self.finish.periods

    def slices(self, operand: int, size: int) -> int:
        return self.images if operand == 0 and size == self.extents[0] else 1

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        windows, out, *others = operands
        image, row = b.digits(task, (self.images, self.size[0]))
        for column in b.loop(self.size[1]):
            store = self.finish.at(b, out, others, (task * self.size[1] + column) * self.channels)
            for channel, width in b.vectors(self.channels, 2 * b.lanes):
                total = b.register(b.constant(0, width))
                for down, i in self._covering(b, 0, row):
                    for across, j in self._covering(b, 1, column):
                        window = (image * self.grid[0] + down) * self.grid[1] + across
                        tap = (window * self.kernel[0] + i) * self.kernel[1] + j
                        total.value += (windows + tap * self.channels + channel).load(width)
                store(channel, total.value)

    def _covering(self, b: Builder, axis: int, position: Int) -> Iterator[tuple[Int, Int]]:
        """The windows along one axis that hold a position, and where in each it is."""
        padded, stride = position + self.pad[axis], self.stride[axis]
        first = (padded + (stride - self.kernel[axis])).at_least(0) // stride
        for window in b.loop((padded // stride + 1).at_most(self.grid[axis]), first):
            yield window, padded - window * stride

    def __str__(self) -> str:
        return f"overlap {'x'.join(map(str, self.kernel))}{self.finish}"
