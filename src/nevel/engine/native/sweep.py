"""A formula that updates arrays in place, as a solver does. One compilation serves every size."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nevel.engine.formula import Formula
from nevel.engine.native.axes import blocks
from nevel.engine.native.kernel import Kernel

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Int, Pointer

_TASK = 4096  # elements


@dataclass(frozen=True)
class Sweep(Kernel):
    """Operands: the arrays, the scalars that are the formula's other inputs, the sums, the size."""

    formula: Formula
    arrays: int
    written: tuple[int, ...]
    """The array that each result replaces. Any further results are summed, by each task apart."""
    size: int = field(repr=False, compare=False)

    has_one_task = property(lambda self: False)

    @property
    def sums(self) -> int:
        return len(self.formula.results) - len(self.written)

    @property
    def tasks(self) -> int:
        return max(blocks(self.size, _TASK), 1)

    @property
    def cost(self) -> int:
        return blocks(self.size, 8) * self.formula.cost

    @property
    def extents(self) -> tuple[int, ...]:
        scalars = self.formula.arity - self.arrays
        return *[self.size] * self.arrays, scalars, self.tasks * self.sums, 0

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        *arrays, scalars, sums, size = operands
        numbers = [(scalars + i).load(1) for i in range(self.formula.arity - self.arrays)]
        end = (task * _TASK + _TASK).at_most(size.as_int())
        whole = end // b.lanes * b.lanes
        totals = [b.constant(0, 1)] * self.sums
        for width, start, stop in (b.lanes, task * _TASK, whole), (1, whole, end):
            constants = [number.widened(width) for number in numbers]
            partials = [b.register(b.constant(0, width)) for _ in totals]
            for i in b.loop(stop, start, width):
                results = self.formula(*((array + i).load(width) for array in arrays), *constants)
                for position, result in zip(self.written, results, strict=False):
                    (arrays[position] + i).store(result)
                for partial, term in zip(partials, results[len(self.written) :], strict=True):
                    partial.value = partial.value + term
            totals = [t + p.value.folded() for t, p in zip(totals, partials, strict=True)]
        for position, total in enumerate(totals):
            (sums + task * self.sums + position).store(total)
