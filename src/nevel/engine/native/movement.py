"""Kernels that only move numbers, as transposing and padding do, or count."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nevel.engine.formula import FLOAT, identity
from nevel.engine.native.axes import LINE, Axes, Axis, blocks, count, extent, merged
from nevel.engine.native.kernel import Finish, Kernel
from nevel.engine.native.loop import Loop
from nevel.engine.primitives import strides_of
from nevel.engine.sizes import is_open, magnitude, typical

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.vector import Vector

SOURCE, OUT = range(2)
SQUARE, _BLOCK = 8, 64


def copy_kernel(
    axes: Iterable[Axis], offsets: tuple[int, int] = (0, 0), dtype: np.dtype = FLOAT
) -> Kernel:
    """The kernel that copies along `axes`, whose strides are a source's and the output's."""
    ordered = merged(sorted(axes, key=lambda axis: -magnitude(axis.strides[OUT])))
    if not ordered or ordered[-1].strides[OUT] != 1:
        ordered += (Axis(1, (0, 1)),)
    *outer, written = ordered
    if written.strides[SOURCE] not in (0, 1):
        outer = list(merged(sorted(outer, key=lambda axis: -magnitude(axis.strides[SOURCE]))))
        if outer and outer[-1].strides[SOURCE] == 1 and dtype == FLOAT:
            return Swap(tuple(outer[:-1]), outer[-1], written, offsets)
    elif typical(written.size) >= LINE:  # whole lines go anywhere, so read in order
        outer = list(merged(sorted(outer, key=lambda axis: -magnitude(axis.strides[SOURCE]))))
    return Loop(identity(dtype), (*outer, written), (), offsets)


def is_copy(kernel: Kernel) -> bool:
    if isinstance(kernel, Loop):
        return kernel.formula.is_identity and not kernel.summed and kernel.finish == Finish()
    return isinstance(kernel, Swap)


def copy_with_numpy(kernel: Kernel, source: np.ndarray, out: np.ndarray) -> None:
    """What a kernel that `is_copy` does to these flat arrays."""
    assert isinstance(kernel, Loop | Swap)
    axes = kernel.axes if isinstance(kernel, Loop) else (*kernel.outer, kernel.read, kernel.written)

    def walked(array: np.ndarray, operand: int) -> np.ndarray:
        strides = [axis.strides[operand] * array.itemsize for axis in axes]
        start = kernel.offsets[operand] * array.itemsize
        return np.ndarray([axis.size for axis in axes], array.dtype, array, start, strides)

    walked(out, OUT)[...] = walked(source, SOURCE)


@dataclass(frozen=True)
class Swap(Kernel):
    """Transposes matrices, a square at a time: contiguous along `read`, then along `written`."""

    outer: Axes
    read: Axis
    written: Axis
    offsets: tuple[int, int]

    @property
    def _grid(self) -> tuple[int, int, int]:
        return count(self.outer), blocks(self.read.size, _BLOCK), blocks(self.written.size, _BLOCK)

    @property
    def tasks(self) -> int:
        return math.prod(self._grid)

    @property
    def cost(self) -> int:
        return count((*self.outer, self.read, self.written))

    @property
    def extents(self) -> tuple[int, ...]:
        axes = (*self.outer, self.read, self.written)
        return tuple(extent(axes, operand, self.offsets[operand]) for operand in (SOURCE, OUT))

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        number, along, down = b.digits(task, self._grid)
        start = b.offsets(number, self.outer, self.offsets)
        source, out = operands[SOURCE] + start[SOURCE], operands[OUT] + start[OUT]
        source_step, out_step = self.written.strides[SOURCE], self.read.strides[OUT]
        for column, width in _squares(b, self.read.size, along):
            for row, height in _squares(b, self.written.size, down):
                corner = source + row * source_step + column
                square = [(corner + i * source_step).load(width) for i in range(height)]
                for i, vector in enumerate(transposed(square)):
                    (out + (column + i) * out_step + row).store(vector)


def _squares(b: Builder, size: int, block: Int) -> Iterator[tuple[Index, int]]:
    """Positions and sides along one block. The last square steps back, to be whole like the rest.

    Two tasks may then write one element, but both write the same number.
    """
    start = block * _BLOCK
    if is_open(size):  # it may be too short for a square
        yield from b.vectors(size, SQUARE, start, _BLOCK)
        return
    side = min(size, SQUARE)
    for position in b.loop((start + _BLOCK).at_most(size), start, SQUARE):
        yield position.at_most(size - side), side


def transposed(rows: list[Vector]) -> list[Vector]:
    """Three rounds of shuffles, each of which is one instruction for each vector on x86."""
    height, width = len(rows), rows[0].width
    square = [rows[min(i, height - 1)].widened(SQUARE) for i in range(SQUARE)]
    rounds = [
        (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], 2),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
    ]
    for distance, low, to_high in rounds:
        for i in (i for i in range(SQUARE) if not i & distance):
            first, second = square[i], square[i + distance]
            square[i] = first.shuffle(low, second)
            square[i + distance] = first.shuffle([lane + to_high for lane in low], second)
    return [square[i].shuffle(range(height)) for i in (0, 2, 1, 3, 4, 6, 5, 7)[:width]]


@dataclass(frozen=True)
class Pad(Kernel):
    """Surrounds an array with zeros. Each task writes one row of the last axis."""

    shape: tuple[int, ...]
    pads: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        if any(margin < 0 for pad in self.pads for margin in pad):
            raise ValueError(f"Padding cannot crop: {self.pads}.")

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(size + sum(pad) for size, pad in zip(self.shape, self.pads, strict=True))

    @property
    def tasks(self) -> int:
        return math.prod(self.padded[:-1])

    @property
    def cost(self) -> int:
        return math.prod(self.padded) // 3

    @property
    def extents(self) -> tuple[int, ...]:
        return math.prod(self.shape), math.prod(self.padded)

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        source, out = operands[SOURCE], operands[OUT] + task * self.padded[-1]

        def write_zeros(start: int, size: int) -> None:
            for position, width in b.vectors(size, b.lanes):
                (out + start + position).store(b.constant(0, width))

        inside = b.integer(0).within(1)
        places = zip(b.digits(task, self.padded[:-1]), self.pads, self.shape, strict=False)
        for (digit, (before, _), size), stride in zip(places, strides_of(self.shape), strict=False):
            inside = b.all(inside, (digit - before).within(size))
            source += (digit - before) * stride
        (before, after), size = self.pads[-1], self.shape[-1]
        with b.when(inside):
            write_zeros(0, before)
            for position, width in b.vectors(size, 2 * b.lanes):
                (out + before + position).store((source + position).load(width))
            write_zeros(before + size, after)
        with b.when(b.code.negate(inside)):
            write_zeros(0, self.padded[-1])


@dataclass(frozen=True)
class Counting(Kernel):
    """Writes the integers from `start` on."""

    start: int
    length: int

    tasks = property(lambda self: 1)
    cost = property(lambda self: self.length)
    extents = property(lambda self: (self.length,))

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        for i in b.loop(self.length):
            (operands[0] + i).store(b.to_index(i + self.start))
