"""A formula over strided operands, and optionally its sum, product or maximum over further axes.

This one kernel is every element-wise op, copy, column sum and average pooling. It also convolves
where each group has one map, and `Depthwise` does not apply.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nevel.engine.formula import FLOAT, Formula
from nevel.engine.native.axes import Axes, Axis, blocks, count, extent, split
from nevel.engine.native.kernel import Finishing
from nevel.engine.sizes import is_open, typical

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.vector import Vector

_TASK = 8192  # elements read in one task, about
_ROW_BLOCK, _SUMMED_BLOCK = 2048, 256
_LONG_SUM = 32
_STREAMS = 8  # rows that are read side by side; the hardware prefetches only so many
_NAMES = {"add": "sum", "mul": "product", "maximum": "maximum"}


def neutral(combine: str, dtype: np.dtype) -> float:
    if combine == "maximum":
        return -math.inf if dtype.kind == "f" else np.iinfo(dtype).min
    return combine == "mul"


@dataclass(frozen=True)
class Loop(Finishing):
    """Operands are the formula's inputs, then the output, which is contiguous along `axes[-1]`."""

    formula: Formula
    axes: Axes
    summed: Axes
    offsets: tuple[int, ...]
    combine: str = "add"

    @functools.cached_property
    def _nest(self) -> tuple[Axes, Axis, int, int]:
        """The outer axes, the axis of the rows, and the rows and columns of one task."""
        *outer, rows = self.axes[:-1] or (Axis(1, (0,) * len(self.offsets)),)
        terms = typical(count(self.summed))
        block = _ROW_BLOCK if terms < _LONG_SUM else _SUMMED_BLOCK
        columns = min(typical(self.row), block)
        most = max(_TASK // (columns * max(terms, 1)), 1)
        height = most if is_open(rows.size) else blocks(rows.size, blocks(rows.size, most))
        return tuple(outer), rows, height, block if is_open(self.row) else columns

    @property
    def _grid(self) -> tuple[int, int, int]:
        outer, rows, height, width = self._nest
        return count(outer), blocks(rows.size, height), blocks(self.row, width)

    @property
    def row(self) -> int:
        return self.axes[-1].size

    @property
    def tasks(self) -> int:
        outer, down, across = self._grid
        return outer * down * across

    @property
    def cost(self) -> int:
        gathers = sum(stride not in (0, 1) for stride in self.axes[-1].strides)
        each = count(self.summed) * (self.formula.cost + 8 * gathers) + self.finish.formula.cost + 2
        return count(self.axes[:-1]) * blocks(self.row, 8) * each

    @property
    def scratch(self) -> int:
        return 2 * _ROW_BLOCK  # a block of totals, with ample room for its registers

    @property
    def extents(self) -> tuple[int, ...]:
        *inputs, output = range(len(self.offsets))
        return (
            *(extent((*self.axes, *self.summed), i, self.offsets[i]) for i in inputs),
            extent(self.axes, output, self.offsets[output]),
            *self.finish.periods,
        )

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        arity = self.formula.arity
        inputs, (output, *others) = operands[:arity], operands[arity:]
        outer, rows, height, block = self._nest
        steps = self.axes[-1].strides[:arity]
        # A sum needs several independent additions in flight.
        width = b.lanes * (4 if self.summed else 2 if set(steps) <= {-1, 0, 1} else 1)

        number, down, across = b.digits(task, self._grid)
        start = b.offsets(number, outer, self.offsets)
        for row in b.loop((down * height + height).at_most(rows.size), down * height):
            *offsets, written = (o + row * s for o, s in zip(start, rows.strides, strict=True))
            store = self.finish.at(b, output, others, written)
            sources = [p + offset for p, offset in zip(inputs, offsets, strict=True)]
            columns = functools.partial(b.vectors, self.row, width, across * block, block)
            is_sum = self.combine == "add" and self.formula.dtype == FLOAT
            terms = count(self.summed)
            if is_open(terms) or terms < _LONG_SUM or block <= width or not is_sum:
                for column, size in columns():
                    store(column, self._terms(b, sources, self.summed, column, size))
                continue
            passes, inner = split(self.summed, _STREAMS)
            totals = b.zeros(block) + across * -block
            for pointers in b.nest(passes, sources):
                for column, size in columns():
                    more = self._terms(b, pointers, inner, column, size)
                    (totals + column).store((totals + column).load(size) + more)
            for column, size in columns():
                store(column, (totals + column).load(size))

    def _terms(
        self, b: Builder, sources: list[Pointer], summed: Axes, column: Index, size: int
    ) -> Vector:
        """The formula at `column`, added up over `summed`."""
        steps = self.axes[-1].strides[: len(sources)]
        dtype = self.formula.dtype
        total = b.register(b.constant(neutral(self.combine, dtype), size, dtype))
        here = [source + column * step for source, step in zip(sources, steps, strict=True)]
        for pointers in b.nest(summed, here):
            (term,) = self.formula(*(p.load(size, s) for p, s in zip(pointers, steps, strict=True)))
            total.value = total.value.apply(self.combine, term) if self.summed else term
        return total.value

    def __str__(self) -> str:
        if self.summed:
            return f"{_NAMES[self.combine]} {count(self.summed)} of {self.formula}{self.finish}"
        return "copy" if self.formula.is_identity else f"map {self.formula}"
