"""A formula that looks along rows, as softmax does. Each row is swept while it is in the cache."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nevel.engine.formula import Formula
from nevel.engine.native.axes import blocks
from nevel.engine.native.kernel import Kernel

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.vector import Vector

_REDUCTIONS = {"row_sum": 0.0, "row_max": -math.inf}
_TASK = 4096  # elements
_STRETCH = 8192  # a long row is summed in stretches, or rounding errors would pile up
_LONGEST_KEPT = 8192  # a longer row would not fit the stack, and is computed again instead


@dataclass(frozen=True)
class Rows(Kernel):
    """Operands are the formula's inputs, then its results: each a matrix or one number a row."""

    formula: Formula
    rows: int
    columns: int
    strides: tuple[tuple[int, int], ...]
    """Of each input, between rows and between columns."""

    @functools.cached_property
    def varies(self) -> list[bool]:
        """For each instruction, whether its value differs from column to column."""
        varies = [bool(across) for _, across in self.strides]
        for operation, arguments, _ in self.formula.code[self.formula.arity :]:
            inherited = operation not in _REDUCTIONS and any(varies[i] for i in arguments)
            varies.append(inherited or operation == "column")
        return varies

    @property
    def _height(self) -> int:
        most = max(_TASK // self.columns, 1)
        return next((n for n in range(most, most // 2, -1) if self.rows % n == 0), most)

    @property
    def tasks(self) -> int:
        return blocks(self.rows, self._height)

    @property
    def cost(self) -> int:
        return self.rows * (blocks(self.columns, 8) * self.formula.cost + 40)

    @property
    def extents(self) -> tuple[int, ...]:
        last_row, last_column = self.rows - 1, self.columns - 1
        return (
            *(last_row * down + last_column * across + 1 for down, across in self.strides),
            *(self.rows * self.columns ** self.varies[result] for result in self.formula.results),
        )

    def slices(self, operand: int, size: int) -> int:
        extent = self.extents[operand]
        repeated = operand < self.formula.arity and not self.strides[operand][0]
        return 1 if repeated or extent != size or self.rows % self._height else self.tasks

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        inputs, outputs = operands[: self.formula.arity], operands[self.formula.arity :]
        for row in b.loop(
            (task * self._height + self._height).at_most(self.rows), task * self._height
        ):
            starts = [p + row * down for p, (down, _) in zip(inputs, self.strides, strict=True)]
            sweeper = _Sweeper(self, b, starts)
            for output, result in zip(outputs, self.formula.results, strict=True):
                if self.varies[result]:
                    for column, width in b.vectors(self.columns, sweeper.width):
                        place = output + row * self.columns + column
                        place.store(sweeper.value(result, column, width, {}))
                else:
                    (output + row).store(sweeper.fixed[result])

    def __str__(self) -> str:
        return f"rows {self.formula}"


class _Sweeper:
    """Generates one sweep for each reduction, and then knows every value of the row."""

    def __init__(self, kernel: Rows, b: Builder, starts: list[Pointer]) -> None:
        self.kernel, self.b, self.starts = kernel, b, starts
        self.width = min(2 * b.lanes, 1 << (kernel.columns.bit_length() - 1))
        self.fixed: dict[int, Vector] = {}
        self.kept: dict[int, Pointer] = {}
        for position, (operation, arguments, _) in enumerate(kernel.formula.code):
            if operation in _REDUCTIONS:
                self.fixed[position] = self._reduce(operation, *arguments)
            elif not kernel.varies[position]:
                self.fixed[position] = self.value(position, 0, 1, {})

    def value(self, position: int, column: Index, width: int, known: dict[int, Vector]) -> Vector:
        if position not in known:
            known[position] = self._compute(position, column, width, known)
        return known[position]

    def _compute(
        self, position: int, column: Index, width: int, known: dict[int, Vector]
    ) -> Vector:
        operation, arguments, literal = self.kernel.formula.code[position]
        if position in self.fixed:
            return self.fixed[position].widened(width)
        if position in self.kept:
            return (self.kept[position] + column).load(width)
        if operation == "input":
            return (self.starts[position] + column).load(width)
        if operation == "constant":
            return self.b.constant(float(literal), width)
        if operation == "column":
            first = self.b.to_float(column, width)
            return first + first.of(self.b.code, range(width))
        first, *others = (self.value(each, column, width, known) for each in arguments)
        return first.apply(operation, *others)

    def _reduce(self, operation: str, argument: int) -> Vector:
        def combine(first: Vector, second: Vector) -> Vector:
            return first + second if operation == "row_sum" else first.at_least(second)

        b, columns, neutral = self.b, self.kernel.columns, _REDUCTIONS[operation]
        dear = self.kernel.formula.code[argument].operation == "exp" and columns <= _LONGEST_KEPT
        kept = b.scratch(columns) if dear else None
        total = b.register(b.constant(neutral, self.width))
        for start in b.loop(columns, step=_STRETCH):
            part = b.register(b.constant(neutral, self.width))
            for column, width in b.vectors(columns, self.width, start, _STRETCH):
                term = self.value(argument, column, width, {})
                if kept is not None:
                    (kept + column).store(term)
                lanes = [min(lane, width) for lane in range(self.width)]
                part.value = combine(part.value, term.shuffle(lanes, term.constant(neutral)))
            total.value = combine(total.value, part.value)
        if kept is not None:
            self.kept[argument] = kept
        return total.value.folded(combine)
