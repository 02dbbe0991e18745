"""Attention, which holds only a block of its scores at a time.

Queries lie in the lanes of the vectors, so a task transposes its queries on the way in and its
results on the way out. Keys and values are read one number at a time, wherever they lie, so they
need no packing, and their count no tail. A softmax's maximum and sum never look across lanes.

A strip of queries meets a block of keys in three steps: the scores, their powers relative to the
greatest score so far, and the sums of the values so weighted. When the greatest score rises, the
earlier sums are scaled down to match. Only at the end are they divided by the total of the weights.

That order of work matters only if a result is not finite. The task then takes a second turn, in
which each weight is divided by the total, now known, before it meets a value.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nevel.engine.formula import BOOL, FLOAT, Formula
from nevel.engine.native.axes import LINE, Axes, Axis, blocks, count, extent
from nevel.engine.native.dots import Dot
from nevel.engine.native.elementary import exp_of_negative
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.movement import SQUARE, transposed
from nevel.engine.native.tiling import ENOUGH_TASKS, MOST_ROWS, Tile
from nevel.engine.sizes import typical

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.vector import Vector

QUERY, KEY, VALUE, OUT = range(4)

_TILES_PER_BLOCK = 8  # so few keys and values stay in the first-level cache for all strips
_LOWEST = float(np.finfo(FLOAT).min)  # unlike minus infinity, it can be taken from any score


@dataclass(frozen=True)
class Attention(Kernel):
    """out = weight(softmax(score((factor * query) @ key.T, *masks)), *masks) @ value.

    Operands are query, key, value, out and the masks. Every axis has a stride for each of them.
    """

    batch: Axes
    queries: Axis
    keys: Axis
    depth: Axis
    """Along which a query meets a key."""
    columns: Axis
    """Those of the values and of the output, which is contiguous along them."""
    factor: float
    score: Formula
    weight: Formula
    """It may scale a weight or put 0 in its place, and so can precede the division by the total."""
    tile: Tile
    """Its columns are a strip of queries. Its rows are keys, and then columns of the values."""
    dot: Dot = Dot.FMA

    @property
    def height(self) -> int:
        """The queries of one task."""
        strips = blocks(typical(self.queries.size), self.tile.columns)
        fewest = blocks(strips, max(MOST_ROWS // self.tile.columns, 1))
        shares = max(fewest, blocks(ENOUGH_TASKS, typical(count(self.batch))))
        return blocks(strips, shares) * self.tile.columns

    @property
    def copies_values(self) -> bool:
        """Whether a block of values is put on the stack first.

        Rows that lie far apart fall into few of the cache's sets, which matters if many strips
        read them.
        """
        apart = typical(self.keys.strides[VALUE]) > self.columns.size
        return apart and self.columns.strides[VALUE] == 1 and self.height > 4 * self.tile.columns

    @property
    def tasks(self) -> int:
        return count(self.batch) * blocks(self.queries.size, self.height)

    @property
    def cost(self) -> int:
        vectors = count((*self.batch, self.keys)) * blocks(self.queries.size, 8)
        return vectors * ((self.depth.size + self.columns.size) // 2 + self.score.cost + 8)

    @property
    def multiplications(self) -> int:
        return count((*self.batch, self.queries, self.keys)) * (self.depth.size + self.columns.size)

    @property
    def extents(self) -> tuple[int, ...]:
        axes = *self.batch, self.queries, self.keys, self.depth, self.columns
        return tuple(extent(axes, operand) for operand in range(OUT + self.score.arity))

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        Task(self, b, task, operands).emit()

    def __str__(self) -> str:
        batch = f"{count(self.batch)} of " if self.batch else ""
        sizes = f"{self.queries.size}x{self.keys.size}x{self.depth.size}"
        score = "" if self.score.results == (0,) else f" by {self.score}"
        score += "" if self.weight.results == (0,) else f" then {self.weight}"
        return f"attention {batch}{sizes} in {self.tile.rows}x{self.tile.columns}{score}"


class _Mask(NamedTuple):
    """Where a mask is for one strip and one block."""

    start: Pointer
    key_stride: int
    lane_stride: int
    dtype: np.dtype

    def load(self, key: Int, lane: int, width: int) -> Vector:
        place = self.start + key * self.key_stride + lane * self.lane_stride
        return place.load(width, self.lane_stride).astype(self.dtype)


class Block(NamedTuple):
    """Where a product finds some keys, or their values."""

    start: Pointer
    pitch: int
    """From one row to the next."""
    stride: int
    """Within a row."""


class Task:
    """Generates the code for some queries of one head. A strip is named by its first query's place.

    What it holds on the stack comes in lines, with one number for each query of a strip.
    """

    def __init__(self, k: Attention, b: Builder, task: Int, operands: Sequence[Pointer]) -> None:
        self.k, self.b, self.width = k, b, k.tile.columns
        self.depth = k.depth.size
        """The words of a query."""
        self.block = _TILES_PER_BLOCK * k.tile.rows
        head, share = b.digits(task, (count(k.batch), blocks(k.queries.size, k.height)))
        starts = b.offsets(head, k.batch, [0] * len(operands))
        self.operands = [pointer + start for pointer, start in zip(operands, starts, strict=True)]
        self.first_query = share * k.height
        self.own_queries = (k.queries.size - self.first_query).at_most(k.height)
        self.queries, self.sums = (b.scratch(k.height * a.size) for a in (k.depth, k.columns))
        self.greatest, self.totals, self.inverses = (b.scratch(k.height) for _ in range(3))
        self.weights, self.decay = b.scratch(self.block * self.width), b.scratch(self.width)
        self.values = b.scratch(self.block * k.columns.size if k.copies_values else 0)

    def emit(self) -> None:
        k, b = self.k, self.b
        for strip in self._strips():
            self._fetch(strip, b.integer(0))
            self.take_queries(strip)
            self._fill(self.greatest + strip, _LOWEST)
            self._fill(self.inverses + strip, 1)
        check = b.register(b.constant(0, k.tile.lanes))
        for turn in b.loop(2, go_on=lambda: check.value.folded().is_not_finite()):
            for strip in self._strips():
                self._fill(self.totals + strip, 0)
                self._fill(self.sums + strip * k.columns.size, 0, k.columns.size)
            for first in b.loop(k.keys.size, step=self.block):
                keys = (k.keys.size - first).at_most(self.block)
                block = self.take_block(first, keys)
                for strip in self._strips():
                    self._attend(strip, first, keys, block, turn)
            for strip in self._strips():
                for result in self._divide_sums(strip):
                    check.value = check.value + (result - result)
                self._give_results(strip)

    # One strip of queries and one block of keys

    def _attend(
        self, strip: Int, first: Int, keys: Int, block: tuple[Block, Block], turn: Int
    ) -> None:
        k, b = self.k, self.b
        self._fetch(strip, first + self.block)
        masks = [self._mask(i, strip, first, keys) for i in range(OUT + 1, len(self.operands))]
        self._multiply_keys(strip, keys, block[0])
        self._raise(strip, keys, self._score(strip, keys, masks))
        # Without masks or factors, `weight` changes only NaN, of which a second turn comes anyway.
        reads_masks = any(0 < i < k.weight.arity for each in k.weight.code for i in each.arguments)
        scales = any(each.operation == "times" for each in k.weight.code)
        with contextlib.nullcontext() if reads_masks or scales else b.when(turn > 0):
            self._weigh(strip, keys, masks)
        with b.when(turn > 0):  # the sums need no scaling, now or at the end
            self._fill(self.decay, 1)
            self._fill(self.totals + strip, 1)
        self.add_values(strip, keys, block[1])

    def _fetch(self, strip: Int, first: Int) -> None:
        """Ask for this strip's share of the block of keys and values that begins at `first`."""
        k, share = self.k, blocks(self.block, self.k.height // self.width)
        start = first + strip // self.width * share
        for key in self.b.loop((start + share).at_most(k.keys.size), start):
            for operand, axis in (KEY, k.depth), (VALUE, k.columns):
                for at in range(0, axis.size, LINE) if axis.strides[operand] == 1 else ():
                    (self.at_key(operand, key) + at).prefetch()

    def _multiply_keys(self, strip: Int, keys: Int, block: Block) -> None:
        """Past the last key, a tile repeats it; those scores are never read."""
        k, b, rows = self.k, self.b, self.k.tile.rows
        queries = self.queries + strip * k.depth.size
        for top in b.loop(keys, step=rows):
            own = [block.start + (top + i).at_most(keys - 1) * block.pitch for i in range(rows)]
            places = self._vectors(self.weights + top * self.width, rows)
            zeros = [b.constant(0, k.tile.lanes)] * len(places)
            trips = b.unrolled(self.depth, 4)
            _store(places, self._tile(zeros, queries, own, block.stride, trips))

    def _score(self, strip: Int, keys: Int, masks: list[_Mask]) -> list[Vector]:
        """Turn the products into scores, and give the greatest so far, which is never NaN."""
        greatest = [self.b.register(each) for each in self._load(self.greatest + strip)]
        for vector, place, operands in self._sweep(keys, masks):
            (score,), best = self.k.score(*operands), greatest[vector]
            place.store(score)
            best.value = (score > best.value).choose(score, best.value)
        return [best.value for best in greatest]

    def _mask(self, operand: int, strip: Int, first: Int, keys: Int) -> _Mask:
        k, dtype = self.k, self.operands[operand].dtype
        stride = k.keys.strides[operand]
        if k.queries.strides[operand] == 0:
            return _Mask(self.at_key(operand, first), stride, 0, dtype)
        lines = self.b.scratch(self.block * self.width, FLOAT if dtype == BOOL else dtype)
        self._transpose_in(operand, strip, first * stride, keys, stride, lines)
        return _Mask(lines, self.width, 1, dtype)

    def _raise(self, strip: Int, keys: Int, greatest: list[Vector]) -> None:
        """Turn the scores into powers, and note by how much the earlier ones have shrunk."""
        b, before = self.b, self._load(self.greatest + strip)
        decay = [exp_of_negative(old - new) for old, new in zip(before, greatest, strict=True)]
        _store(self._vectors(self.greatest + strip), greatest)
        _store(self._vectors(self.decay), decay)
        totals = [b.register(b.constant(0, self.k.tile.lanes)) for _ in greatest]
        for vector, place, (score,) in self._sweep(keys):
            place.store(power := exp_of_negative(score - greatest[vector]))
            totals[vector].value = totals[vector].value + power
        earlier = zip(self._load(self.totals + strip), decay, totals, strict=True)
        _store(self._vectors(self.totals + strip), [a * d + more.value for a, d, more in earlier])

    def _weigh(self, strip: Int, keys: Int, masks: list[_Mask]) -> None:
        """Turn the powers into weights. In the first turn, the inverses of the totals are 1."""
        inverses = self._load(self.inverses + strip)
        for vector, place, (power, *others) in self._sweep(keys, masks):
            place.store(*self.k.weight(power * inverses[vector], *others))

    def _sweep(
        self, keys: Int, masks: Sequence[_Mask] = ()
    ) -> Iterator[tuple[int, Pointer, list[Vector]]]:
        """Each vector of the block: its number in its line, its place, and it and its masks."""
        lanes = self.k.tile.lanes
        for key in self.b.loop(keys):
            for vector, place in enumerate(self._vectors(self.weights + key * self.width)):
                others = [mask.load(key, vector * lanes, lanes) for mask in masks]
                yield vector, place, [place.load(lanes), *others]

    def add_values(self, strip: Int, terms: Int, values: Block) -> None:
        k, b = self.k, self.b
        for top, rows in b.vectors(k.columns.size, k.tile.rows):
            own = [values.start + (top + i) * values.stride for i in range(rows)]
            places = self._vectors(self.sums + strip * k.columns.size + top * self.width, rows)
            pairs = zip(places, self._load(self.decay) * rows, strict=True)
            earlier = [place.load(decay.width) * decay for place, decay in pairs]
            _store(places, self._tile(earlier, self.weights, own, values.pitch, b.loop(terms)))

    def _tile(
        self,
        initial: list[Vector],
        lines: Pointer,
        rows: list[Pointer],
        stride: int,
        trips: Iterable[Index],
    ) -> list[Vector]:
        """`initial`, plus on each trip one of `lines` times one number of each of `rows`."""
        sums = [self.b.register(each) for each in initial]
        for trip in trips:
            vectors, registers = self._load(lines + trip * self.width), iter(sums)
            for row in rows:
                number = (row + trip * stride).load(self.k.tile.lanes, stride=0)
                for vector, register in zip(vectors, registers, strict=False):
                    register.value = self.k.dot.add(register.value, number, vector)
        return [register.value for register in sums]

    # In and out

    def take_queries(self, strip: Int) -> None:
        k, lines = self.k, self.queries + strip * self.k.depth.size
        self._transpose_in(QUERY, strip, 0, k.depth.size, k.depth.strides[QUERY], lines)
        if k.factor != 1:
            for at in self.b.loop(k.depth.size * self.width, step=k.tile.lanes):
                (lines + at).store((lines + at).load(k.tile.lanes) * k.factor)

    def take_block(self, first: Int, keys: Int) -> tuple[Block, Block]:
        """So many keys from `first` on, and their values."""
        k = self.k
        values = Block(self.at_key(VALUE, first), k.keys.strides[VALUE], k.columns.strides[VALUE])
        if k.copies_values:
            self._take_values(first, keys)
            values = values._replace(start=self.values, pitch=k.columns.size)
        own = self.at_key(KEY, first)
        return Block(own, k.keys.strides[KEY], k.depth.strides[KEY]), values

    def _take_values(self, first: Int, keys: Int) -> None:
        b, columns = self.b, self.k.columns.size
        for key in b.loop(keys):
            source = self.at_key(VALUE, first + key)
            for at, width in b.vectors(columns, 4 * b.lanes):
                (self.values + key * columns + at).store((source + at).load(width))

    def _transpose_in(
        self, operand: int, strip: Int, start: Index, length: Index, stride: int, lines: Pointer
    ) -> None:
        """Copy each query's `length` numbers, `stride` apart from `start` on, to `lines`."""
        b, squared = self.b, length // SQUARE * SQUARE if stride == 1 else 0
        for lane, rows in self._rows(operand, strip):
            for at in b.loop(squared, step=SQUARE):
                square = [(row + start + at).load(SQUARE).astype(lines.dtype) for row in rows]
                for i, vector in enumerate(transposed(square)):
                    (lines + (at + i) * self.width + lane).store(vector)
            for at in b.loop(length, squared):
                for i, row in enumerate(rows):
                    number = (row + start + at * stride).load(1).astype(lines.dtype)
                    (lines + at * self.width + lane + i).store(number)

    def _divide_sums(self, strip: Int) -> Iterator[Vector]:
        """Turn the sums into results, and show each."""
        inverses = [1 / total for total in self._load(self.totals + strip)]
        _store(self._vectors(self.inverses + strip), inverses)
        for column in self.b.loop(self.k.columns.size):
            line = self.sums + strip * self.k.columns.size + column * self.width
            for place, inverse in zip(self._vectors(line), inverses, strict=True):
                place.store(result := place.load(inverse.width).times(inverse))
                yield result

    def _give_results(self, strip: Int) -> None:
        sums = self.sums + strip * self.k.columns.size
        for lane, rows in self._rows(OUT, strip):
            for at, side in self.b.vectors(self.k.columns.size, SQUARE):
                lines = [sums + (at + i) * self.width + lane for i in range(side)]
                square = transposed([line.load(len(rows)) for line in lines])
                _store([row + at for row in rows], square)

    # Places

    def _strips(self) -> Iterator[Int]:
        return self.b.loop(self.own_queries, step=self.width)

    def _rows(self, operand: int, strip: Int) -> Iterator[tuple[Index, list[Pointer]]]:
        """A strip's rows of an operand, a square's worth at a time, each with its first lane.

        Lanes past the last query repeat it, and so store its results again.
        """
        size, strides = self.k.queries
        for lane, side in self.b.vectors(self.width, SQUARE):
            queries = ((self.first_query + strip + lane + i).at_most(size - 1) for i in range(side))
            yield lane, [self.operands[operand] + query * strides[operand] for query in queries]

    def at_key(self, operand: int, key: Int) -> Pointer:
        return self.operands[operand] + key * self.k.keys.strides[operand]

    def _vectors(self, start: Pointer, lines: int = 1) -> list[Pointer]:
        return [start + at for at in range(0, lines * self.width, self.k.tile.lanes)]

    def _load(self, line: Pointer) -> list[Vector]:
        return [place.load(self.k.tile.lanes) for place in self._vectors(line)]

    def _fill(self, start: Pointer, number: float, lines: int = 1) -> None:
        for at in self.b.loop(lines * self.width, step=self.k.tile.lanes):
            (start + at).store(self.b.constant(number, self.k.tile.lanes))


def _store(places: Sequence[Pointer], vectors: Sequence[Vector]) -> None:
    for place, vector in zip(places, vectors, strict=True):
        place.store(vector)
