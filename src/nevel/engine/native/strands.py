"""A whole loop as one kernel, in which each task takes some rows of the batch through all turns.

No thread then waits for another between turns, and each row's values stay in one core's cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from nevel.engine.native.axes import Axis, extent
from nevel.engine.native.kernel import Kernel
from nevel.engine.sizes import largest

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer


class Track(NamedTuple):
    """Where a value of a loop's body is, at the first turn and in the first strand."""

    operand: int
    offset: int = 0
    stride: int = 0
    """From one turn to the next."""
    across: int = 0
    """From one strand to the next."""


Tracked = tuple[Kernel, tuple[Track, ...]]


@dataclass(frozen=True)
class Strands(Kernel):
    """Each of `strands` tasks runs the kernels that come `first`, and then `times` turns."""

    first: tuple[Tracked, ...]
    turn: tuple[Tracked, ...]
    times: int
    strands: int

    @property
    def tasks(self) -> int:
        return self.strands

    @property
    def cost(self) -> int:
        return self.strands * sum(times * kernel.cost for times, kernel, _ in self._stages())

    @property
    def multiplications(self) -> int:
        return self.strands * self.times * sum(kernel.multiplications for kernel, _ in self.turn)

    @property
    def extents(self) -> tuple[int, ...]:
        needed: dict[int, int] = {}
        for times, kernel, tracks in self._stages():
            for (operand, offset, stride, across), own in zip(tracks, kernel.extents, strict=True):
                walk = Axis(times, (stride,)), Axis(self.strands, (across,)), Axis(own, (1,))
                needed[operand] = largest(needed.get(operand, 0), extent(walk, 0, offset))
        return tuple(needed.get(operand, 0) for operand in range(max(needed) + 1))

    def _stages(self) -> Iterator[tuple[int, Kernel, tuple[Track, ...]]]:
        yield from ((1, *each) for each in self.first)
        yield from ((self.times, *each) for each in self.turn)

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        def run(stages: Sequence[Tracked], turn: Index) -> None:
            for kernel, tracks in stages:
                pointers = [
                    operands[operand] + (task * across + turn * stride + offset).opaque()
                    for operand, offset, stride, across in tracks
                ]
                for own in b.loop(kernel.tasks):
                    kernel.emit(b, own, *pointers)

        run(self.first, 0)
        for turn in b.loop(self.times):
            run(self.turn, turn)

    def __str__(self) -> str:
        kernels = "; ".join(str(kernel) for kernel, _ in self.turn)
        return f"{self.strands} strands of {self.times} turns of {kernels}"
