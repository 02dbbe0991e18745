"""Kernels that take turns on one slice of their work, so that what they hand on stays in the cache.

The values between the stages never exist whole: each task holds its slice of them on the stack.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from nevel.engine.native.kernel import Kernel

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Int, Pointer


class Stage(NamedTuple):
    kernel: Kernel
    operands: tuple[int, ...]
    """Positions among the pipeline's operands; negative ones count from the end of `private`."""


@dataclass(frozen=True)
class Pipeline(Kernel):
    stages: tuple[Stage, ...]
    private: tuple[int, ...]
    """The whole sizes of the values between the stages."""
    parts: int
    """A divisor of the `slices` into which each stage cuts those values."""

    @property
    def tasks(self) -> int:
        return self.parts

    @property
    def cost(self) -> int:
        return sum(stage.kernel.cost for stage in self.stages)

    @property
    def multiplications(self) -> int:
        return sum(stage.kernel.multiplications for stage in self.stages)

    @property
    def scratch(self) -> int:
        held = sum(size // self.parts for size in self.private)
        return held + sum(stage.kernel.scratch for stage in self.stages)

    @property
    def extents(self) -> tuple[int, ...]:
        needed: dict[int, int] = {}
        for kernel, operands in self.stages:
            for operand, extent in zip(operands, kernel.extents, strict=True):
                needed[operand] = max(needed.get(operand, 0), extent)
        return tuple(needed[operand] for operand in range(max(needed) + 1))

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        # A stage sees each private value as if it were whole, with this task's slice in its place.
        sizes = [size // self.parts for size in self.private]
        pointers = [*operands, *(b.scratch(size) + task * -size for size in sizes)]
        for kernel, positions in self.stages:
            share = kernel.tasks // self.parts
            for own in b.loop(share):
                kernel.emit(b, task * share + own, *(pointers[i] for i in positions))

    def __str__(self) -> str:
        return f"{self.parts} times: " + " | ".join(str(stage.kernel) for stage in self.stages)
