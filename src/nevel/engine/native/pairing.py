"""Rounds floats to bfloat16, and puts two of them into each word."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nevel.engine.formula import FLOAT
from nevel.engine.native.axes import blocks
from nevel.engine.native.kernel import Kernel

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Int, Pointer
    from nevel.engine.native.vector import Vector

_TASK = 8192  # words
_NAN = 0x7FC0


@dataclass(frozen=True)
class Pairing(Kernel):
    """Word i holds the floats i and i + `distance`. So the words have the strides of the floats."""

    words: int
    distance: int

    @property
    def tasks(self) -> int:
        return blocks(self.words, _TASK)

    @property
    def cost(self) -> int:
        return self.words // 2

    @property
    def extents(self) -> tuple[int, ...]:
        return self.words + self.distance, self.words

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        x, out = operands
        for i, width in b.vectors(self.words, b.lanes, task * _TASK, _TASK):
            (out + i).store(paired((x + i).load(width), (x + i + self.distance).load(width)))

    def __str__(self) -> str:
        return "pairs of bfloat16"


def paired(low: Vector, high: Vector) -> Vector:
    """Words that hold one rounded number from each, and that move as floats do."""
    return (_rounded(low) + _rounded(high).shifted(16)).viewed_as(FLOAT)


def _rounded(x: Vector) -> Vector:
    """The upper 16 bits, rounded to the nearest and in a tie to the even."""
    bits = x.viewed_as(np.uint32)
    is_odd = bits.shifted(15).shifted(-31)
    return x.equals(x).choose((bits + is_odd + 0x7FFF).shifted(-16), _NAN)
