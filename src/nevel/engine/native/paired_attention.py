"""Attention whose two products are in bfloat16. The scores, the softmax and the sums stay floats.

A task rounds each block of keys and values onto its stack, where all of its strips read it. Along
the depth, a word holds one number from each half, so that pairing moves nothing between lanes.
Along the keys, it holds two neighbours, and a last one without a partner gets a 0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nevel.engine.native.attention import KEY, VALUE, Attention, Block, Task
from nevel.engine.native.pairing import paired
from nevel.engine.sizes import typical

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Int, Pointer

_FEWEST_QUERIES = 32  # in a task, to repay the rounding of its keys and values


@dataclass(frozen=True)
class PairedAttention(Attention):
    copies_values = False

    @property
    def pays(self) -> bool:
        """Whether it can do this work, and is likely to be faster than floats."""
        contiguous = self.depth.strides[KEY] == self.columns.strides[VALUE] == 1
        queries = min(self.height, typical(self.queries.size))
        return contiguous and self.depth.size % 2 == 0 and queries >= _FEWEST_QUERIES

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        _PairedTask(self, b, task, operands).emit()

    def __str__(self) -> str:
        return f"{super().__str__()}, of {self.dot.value}"


class _PairedTask(Task):
    def __init__(self, k: Attention, b: Builder, task: Int, operands: Sequence[Pointer]) -> None:
        super().__init__(k, b, task, operands)
        self.depth = k.depth.size // 2
        self.paired_keys = b.scratch(self.block * self.depth)
        self.paired_values = b.scratch(self.block // 2 * k.columns.size)

    def take_queries(self, strip: Int) -> None:
        super().take_queries(strip)
        lines, size = self.queries + strip * self.k.depth.size, self.depth * self.width
        self._pair(lines, lines, lines + size, size)

    def take_block(self, first: Int, keys: Int) -> tuple[Block, Block]:
        half, columns = self.depth, self.k.columns.size
        for key in self.b.loop(keys):
            row = self.at_key(KEY, first + key)
            self._pair(self.paired_keys + key * half, row, row + half, half)
        rows, pitch = self.at_key(VALUE, first), self.k.keys.strides[VALUE]
        for pair, low, high in self._neighbours(rows, pitch, keys):
            self._pair(self.paired_values + pair * columns, low, high, columns)
        return Block(self.paired_keys, half, 1), Block(self.paired_values, columns, 1)

    def add_values(self, strip: Int, terms: Int, values: Block) -> None:
        for pair, low, high in self._neighbours(self.weights, self.width, terms):
            self._pair(self.weights + pair * self.width, low, high, self.width)
        super().add_values(strip, (terms + 1) // 2, values)

    def _neighbours(
        self, rows: Pointer, pitch: int, count: Int
    ) -> Iterator[tuple[Int, Pointer, Pointer | None]]:
        """Each pair of rows, after its number."""
        for pair in self.b.loop(count // 2):
            yield pair, rows + 2 * pair * pitch, rows + (2 * pair + 1) * pitch
        with self.b.when(count % 2 > 0):
            yield count // 2, rows + (count - 1) * pitch, None

    def _pair(self, words: Pointer, low: Pointer, high: Pointer | None, size: int) -> None:
        for at, width in self.b.vectors(size, self.b.lanes):
            partner = self.b.constant(0, width) if high is None else (high + at).load(width)
            (words + at).store(paired((low + at).load(width), partner))
