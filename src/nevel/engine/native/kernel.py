"""What every kernel has in common."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from nevel.engine.formula import FLOAT, IDENTITY, Formula
from nevel.engine.sizes import typical

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.vector import Vector

FAR = 2**16
"""An operand of more floats than this is not expected to be in the cache."""


class Kernel(abc.ABC):
    """A frozen description of a loop nest, cut into tasks that may run in any order.

    Its fields say all there is to say: `repr` is the key under which its machine code is cached.
    No task reads what another writes, so results do not depend on the number of threads.
    Counts and strides may be open sizes, of which a kernel asks no question.
    """

    @property
    @abc.abstractmethod
    def tasks(self) -> int: ...

    @property
    @abc.abstractmethod
    def cost(self) -> int:
        """Roughly, cycles on one core with 8 lanes. Cheap kernels stay on one thread."""

    @property
    @abc.abstractmethod
    def extents(self) -> tuple[int, ...]:
        """For each operand, the number of elements that the code may touch."""

    @property
    def has_one_task(self) -> bool:
        """Whether its code needs no loop over tasks, for any kernel that shares that code."""
        return self.tasks == 1

    @property
    def multiplications(self) -> int:
        """Multiply-adds, for a kernel whose speed they bound."""
        return 0

    @property
    def scratch(self) -> int:
        """As a part of another kernel, it keeps at most so many floats on the stack."""
        return 2**15

    def slices(self, operand: int, size: int) -> int:
        """The largest n for which each nth of the tasks touches only its own nth of the operand."""
        return 1

    @abc.abstractmethod
    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        """Generate the code of one task."""

    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Typed(Kernel):
    """A kernel whose operands are not all float32."""

    kernel: Kernel
    dtypes: tuple[str, ...]

    tasks = property(lambda self: self.kernel.tasks)
    has_one_task = property(lambda self: self.kernel.has_one_task)
    cost = property(lambda self: self.kernel.cost)
    extents = property(lambda self: self.kernel.extents)

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        pairs = zip(operands, self.dtypes, strict=True)
        self.kernel.emit(b, task, *(pointer.to(np.dtype(dtype)) for pointer, dtype in pairs))


def typed(kernel: Kernel, dtypes: Sequence[np.dtype]) -> Kernel:
    return kernel if set(dtypes) == {FLOAT} else Typed(kernel, tuple(each.name for each in dtypes))


@dataclass(frozen=True)
class Finish:
    """Element-wise work on a result before it is stored: a bias, a residual, an activation."""

    formula: Formula = IDENTITY
    """Of the result, then of each further operand."""
    periods: tuple[int, ...] = ()
    """The sizes of those operands. Each repeats along the output, as a bias does."""

    def at(
        self, b: Builder, output: Pointer, operands: Sequence[Pointer], offset: Index
    ) -> Callable[[Index, Vector], None]:
        """A function that finishes and stores vectors in the output row that starts at `offset`."""
        rows = [
            (operand + b.integer(offset) % period, int(period != 1))
            for operand, period in zip(operands, self.periods, strict=True)
        ]

        def store(column: Index, result: Vector) -> None:
            others = [(row + column * step).load(result.width, step) for row, step in rows]
            (output + offset + column).store(*self.formula(result, *others))

        return store

    def streamed(self, output: Pointer, operands: Sequence[Pointer], size: int) -> list[Pointer]:
        """An output of `size` floats and the operands like it, if they are worth prefetching."""
        pairs = zip(operands, self.periods, strict=True)
        alike = (each for each, period in pairs if typical(period) >= typical(size))
        return [output, *alike] if typical(size) > FAR else []

    def __str__(self) -> str:
        return "" if self.formula == IDENTITY else f" then {self.formula}"


@dataclass(frozen=True, kw_only=True)
class Finishing(Kernel):
    """A kernel with one output, after which come the operands of its `finish`."""

    finish: Finish = Finish()

    @property
    @abc.abstractmethod
    def row(self) -> int:
        """The length of the contiguous rows that it writes, each at a multiple of that length."""

    def then(self, formula: Formula, periods: Sequence[int]) -> Self:
        """This kernel, with `formula` applied to its output and to further operands."""
        first = self.finish.formula  # the identity is of floats, whatever this kernel makes
        both = formula if first == IDENTITY else first.then(formula)
        return replace(self, finish=Finish(both, (*self.finish.periods, *periods)))
