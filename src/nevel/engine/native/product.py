"""The matrix product, with rows and depth that are loop nests, so that it also convolves.

A tile of the output lives in registers while the depth is walked. The left operand is read one
number at a time, and so may have any strides: a convolution's windows are never copied out.
The right operand is read in panels, as wide as the tile, whose rows are contiguous.

A task makes one block of the output, a strip of tiles at a time. The strip's part of the left
operand stays in the first-level cache, and the block's panels in the second. A great depth is
walked in several passes, between which the block's sums wait on the stack.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nevel.engine.native.axes import LINE, Axes, Axis, blocks, count, extent, slices, split
from nevel.engine.native.dots import Dot
from nevel.engine.native.kernel import FAR, Finishing
from nevel.engine.native.tiling import MOST_ROWS, Tile, best_block, largest_block
from nevel.engine.sizes import divides, is_open, magnitude, smallest, typical

if TYPE_CHECKING:
    from nevel.engine.native.builder import Builder, Index, Int, Pointer
    from nevel.engine.native.ir import Value
    from nevel.engine.native.vector import Vector

LEFT, RIGHT, OUT = range(3)

_DEPTH_PER_PASS = 512
_GATHERED_DEPTH = 256
_UNPACKED_DEPTH = 128  # rows that lie far apart fall into few of the cache's sets
_WIDEST_PANEL = 128
_FEW_TILES = 4
_NARROW_WINDOW, _AVX2_LANES = 4, 8
_SHALLOW, _CHEAP_FINISH = 128, 12


@dataclass(frozen=True)
class Product(Finishing):
    """out[batch, row, column] = sum over depth of left[batch, row, depth] * right[.., column]."""

    batch: Axes
    rows: Axes
    depth: Axes
    columns: int
    panel_stride: int
    """From one panel of the right operand to the next.

    The last is multiplied at its full width, so its spare lanes must be written too. Stale memory
    often holds subnormal numbers, for which Intel's processors take a hundred times as long.
    """
    offsets: tuple[int, int, int]
    tile: Tile
    dot: Dot = Dot.FMA
    """With bytes, the depth and the strides of both operands count words."""

    @property
    def even(self) -> bool:
        """Whether a tile's rows are equally spaced. The last tile then overlaps its neighbour."""
        if len(self.rows) == 1:
            return smallest(self.rows[0].size, self.tile.rows) == self.tile.rows
        return bool(self.rows) and divides(self.tile.rows, self.rows[-1].size)

    @property
    def gathers(self) -> bool:
        """Whether the left operand lies across the depth, and is worth copying into tiles first."""
        across = self.even and self.rows[-1].strides[LEFT] == 1
        spread = bool(self.depth) and typical(self.depth[-1].strides[LEFT]) > LINE
        reused = typical(self.columns) > 2 * self.tile.columns
        fits = magnitude(count(self.walk(_GATHERED_DEPTH)[1])) <= 1024
        return across and spread and reused and fits and not is_open(count(self.depth))

    @property
    def hides_rows(self) -> bool:
        """Whether LLVM must not see that a tile's rows read the same numbers, as windows do.

        It would keep those in registers, and with only 16 of them put the sums on the stack.
        """
        near = self.even and typical(self.rows[-1].strides[LEFT]) < _NARROW_WINDOW
        return near and len(self.depth) > 1 and self.tile.lanes == _AVX2_LANES

    @property
    def interleaved(self) -> bool:
        """Whether the matrices of the batch lie side by side in each row, as groups do."""
        return bool(self.batch) and self.batch[-1].strides[OUT] == self.columns and bool(self.rows)

    @property
    def by_rows(self) -> bool:
        """Whether threads share out the rows, and each reads the whole right operand.

        If they share out the columns, each reads the whole left one. The output then changes hands
        too, because most kernels that read it share out rows.
        """
        rows, depth, columns = map(typical, (count(self.rows), count(self.depth), self.columns))
        return depth * columns <= rows * (depth + columns // 2)

    @property
    def shallow(self) -> bool:
        """Whether tiles are made so quickly that they are best finished in their registers.

        Other tiles wait for their strip, so that the code of the finish is there only once.
        """
        whole = self.even and divides(self.tile.columns, self.columns)
        quick = typical(count(self.depth)) <= _SHALLOW and self.finish.formula.cost <= _CHEAP_FINISH
        return whole and quick and not is_open(count(self.rows) % self.tile.rows)

    def walk(self, wanted: int) -> tuple[Axes, Axes]:
        short = typical(count(self.depth)) < 2 * wanted
        return ((), self.depth) if short else split(self.depth, wanted)

    @functools.cached_property
    def passes(self) -> tuple[Axes, Axes]:
        """The depth as a nest of passes, and the nest within each."""
        unpacked = bool(self.depth) and typical(self.depth[-1].strides[RIGHT]) > _WIDEST_PANEL
        usual = _GATHERED_DEPTH if self.gathers else _DEPTH_PER_PASS
        return self.walk(_UNPACKED_DEPTH if unpacked else usual)

    @functools.cached_property
    def block(self) -> tuple[int, int]:
        """The tiles and the panels of one task."""
        sizes = count(self.batch), count(self.rows), count(self.passes[1]), self.columns
        return best_block(self.tile, *sizes, wide=self.gathers)

    @property
    def grid(self) -> tuple[int, int]:
        tiles, panels = self.block
        return (
            blocks(count(self.rows), tiles * self.tile.rows),
            blocks(self.columns, panels * self.tile.columns),
        )

    @property
    def row(self) -> int:
        return self.columns

    @property
    def tasks(self) -> int:
        return count(self.batch) * self.grid[0] * self.grid[1]

    @property
    def cost(self) -> int:
        vectors = count(self.batch) * (count(self.rows) + 3) * blocks(self.columns, 8)
        return vectors * (count(self.depth) // 2 + self.finish.formula.cost)

    @property
    def multiplications(self) -> int:
        return count((*self.batch, *self.rows, *self.depth)) * self.columns

    @functools.cached_property
    def _within_batch(self) -> tuple[Axes, Axes, Axes]:
        """The walk over each operand, for one matrix."""
        panels = Axis(blocks(self.columns, self.tile.columns), (0, self.panel_stride, 0))
        lanes, columns = Axis(self.tile.columns, (0, 1, 0)), Axis(self.columns, (0, 0, 1))
        return (*self.rows, *self.depth), (*self.depth, panels, lanes), (*self.rows, columns)

    @property
    def extents(self) -> tuple[int, ...]:
        walks = enumerate(self._within_batch)
        own = (extent((*self.batch, *walk), i, self.offsets[i]) for i, walk in walks)
        return *own, *self.finish.periods

    @property
    def scratch(self) -> int:
        gathered = MOST_ROWS * (count(self.passes[1]) + LINE) if self.gathers else 0
        return super().scratch + gathered

    def slices(self, operand: int, size: int) -> int:
        if operand > OUT or self.offsets[operand] or self.interleaved:
            return 1
        return slices(self.batch, self._within_batch[operand], operand, size)

    def emit(self, b: Builder, task: Int, *operands: Pointer) -> None:
        _Task(self, b, task, operands).emit()

    def __str__(self) -> str:
        sizes = f"{count(self.rows)}x{count(self.depth)}x{self.columns}"
        batch = f"{count(self.batch)} of " if self.batch else ""
        sizes += "" if self.dot is Dot.FMA else f" words of {self.dot.value}"
        return f"product {batch}{sizes} in {self.tile.rows}x{self.tile.columns}{self.finish}"


class _Task:
    """Generates the code of one block."""

    def __init__(self, k: Product, b: Builder, task: Int, operands: Sequence[Pointer]) -> None:
        self.k, self.b, self.tile, self.rows = k, b, k.tile, count(k.rows)
        self.left, self.right, self.out, *self.others = operands
        tiles, panels = k.block
        self.height, self.width = tiles * k.tile.rows, panels * k.tile.columns
        # Scratch is sized for the largest block, and fetching is paced for a low one.
        most = largest_block(k.tile, count(k.passes[1])) if is_open(tiles, panels) else k.block
        self.most_rows, self.most_columns = most[0] * k.tile.rows, most[1] * k.tile.columns
        self.tiles, self.panels = _FEW_TILES if is_open(tiles) else tiles, typical(panels)
        if k.interleaved:
            down, self.batch, across = b.digits(task, (k.grid[0], count(k.batch), k.grid[1]))
        elif k.by_rows:
            self.batch, down, across = b.digits(task, (count(k.batch), *k.grid))
        else:
            self.batch, across, down = b.digits(task, (count(k.batch), *k.grid[::-1]))
        self.start = b.offsets(self.batch, k.batch, k.offsets)
        self.first_row, self.first_panel = down * self.height, across * panels
        self.own_rows = (self.rows - self.first_row).at_most(self.height)
        self.all_panels = blocks(k.columns, k.tile.columns)
        self.own_panels = (self.all_panels - self.first_panel).at_most(panels)

    def emit(self) -> None:
        k, b, tile = self.k, self.b, self.tile
        passes, depth = k.passes
        pitch = self.most_columns + LINE
        sums = b.scratch((self.most_rows if passes else tile.rows) * pitch, k.dot.dtype)
        for number in b.loop(count(passes)):
            start = b.offsets(number, passes, self.start)
            left = self.left + start[LEFT]
            right = self.right + start[RIGHT] + self.first_panel * k.panel_stride
            gathered = self._gather(left, depth) if k.gathers else None
            following = self._following(number, right)
            for row in (each.opaque() for each in b.loop(self.own_rows, step=tile.rows)):
                top, offsets = self._strip(row)
                if gathered is None:
                    lefts, walk = [left + each[LEFT] for each in offsets], depth
                    lefts = [each.opaque() for each in lefts] if k.hides_rows else lefts
                else:
                    lefts, walk = self._gathered_strip(gathered, row, depth)
                strip = sums + row * pitch if passes else sums
                for panel in (each.opaque() for each in b.loop(self.own_panels)):
                    column, shift = panel * tile.columns, panel * k.panel_stride
                    edge = self.first_panel * tile.columns + column
                    self._fetch_output(offsets, edge)
                    waiting = [strip + i * pitch + column for i in range(tile.rows)]
                    made = self._multiply(
                        lefts,
                        right + shift,
                        self._rows_below(lefts[0], panel),
                        following and following + shift + row // tile.rows * self._share,
                        waiting,
                        walk,
                        resume=number > 0 if passes else None,
                    )
                    if k.shallow:
                        self._finish_tile(self.first_row + row, top, edge, offsets, made)
                    else:
                        for place, vector in zip(self._vectors(waiting), made, strict=True):
                            place.store(vector)
                if not k.shallow:
                    with b.when(number > count(passes) - 2):
                        self._finish_strip(self.first_row + row, top, strip, pitch)

    def _strip(self, row: Int) -> tuple[Int, list[list[Index]]]:
        """The first row of a strip of tiles, and where each of its rows is in the operands."""
        k, top = self.k, self.first_row + row
        if k.even:
            top = top.at_most(self.rows - self.tile.rows)
            first, steps = self._row_at(top), k.rows[-1].strides
            pairs = list(zip(first, steps, strict=True))
            return top, [[at + i * step for at, step in pairs] for i in range(self.tile.rows)]
        # Past the last row, a tile repeats it; those sums are never stored.
        numbers = ((top + i).at_most(self.rows - 1) for i in range(self.tile.rows))
        return top, [self._row_at(number) for number in numbers]

    def _row_at(self, number: Int) -> list[Index]:
        """Where a row is in each operand. In the left one, that counts from the start of a pass."""
        b, rows = self.b, self.k.rows
        offsets = b.offsets(number, rows, (0, 0, self.start[OUT]))
        return [b.integer(each).opaque() for each in offsets] if len(rows) > 1 else offsets

    def _gather(self, left: Pointer, depth: Axes) -> Pointer:
        """Copy the block's part of the left operand so that each tile's part is contiguous."""
        b, rows, trips = self.b, self.tile.rows, count(depth)
        gathered = b.scratch(self.most_rows * (trips + LINE))
        for trip in b.loop(trips):
            source = left + b.offsets(trip, depth, (0, 0, 0))[LEFT]
            for row in b.loop(self.own_rows, step=rows):
                top = (self.first_row + row).at_most(self.rows - rows)
                piece = source + b.offsets(top, self.k.rows, (0, 0, 0))[LEFT]
                (gathered + row * (trips + LINE) + trip * rows).store(piece.load(rows))
        return gathered

    def _gathered_strip(
        self, gathered: Pointer, row: Int, depth: Axes
    ) -> tuple[list[Pointer], Axes]:
        rows, first = self.tile.rows, gathered + row * (count(depth) + LINE)
        walk = tuple(
            Axis(axis.size, (count(depth[i + 1 :]) * rows, *axis.strides[1:]))
            for i, axis in enumerate(depth)
        )
        return [first + i for i in range(rows)], walk

    @property
    def _share(self) -> int:
        """The floats of a panel of the next block that each strip fetches."""
        return blocks(count(self.k.passes[1]) * self.tile.columns, self.tiles)

    def _following(self, number: Int, right: Pointer) -> Pointer | None:
        """Where the panels begin that this thread will probably need next, if they are far away."""
        k, (passes, depth) = self.k, self.k.passes
        packed = bool(depth) and depth[-1].strides[RIGHT] == self.tile.columns
        if not packed or self.tiles == 1 or typical(k.extents[RIGHT]) < FAR:
            return None
        beside = self.first_panel + k.block[1]
        next_matrix = self.right + self.b.offsets(self.batch + 1, k.batch, k.offsets)[RIGHT]
        next_block = self.right + self.start[RIGHT] + beside * k.panel_stride
        next_pass = right + count(depth) * self.tile.columns
        next_task = next_block.if_else(beside < self.all_panels, next_matrix)
        return next_pass.if_else(number < count(passes) - 1, next_task)

    def _rows_below(self, left: Pointer, panel: Int) -> list[Pointer]:
        """The rows of the next strip that are fetched while this panel is multiplied."""
        k, rows = self.k, self.tile.rows
        along = (k.even or is_open(self.rows)) and bool(k.depth) and k.depth[-1].strides[LEFT] == 1
        if not along or typical(k.extents[LEFT]) < FAR or self.panels == 1:
            return []
        each, stride = blocks(rows, self.panels), k.rows[-1].strides[LEFT]
        return [left + ((panel * each + i).at_most(rows - 1) + rows) * stride for i in range(each)]

    def _fetch_output(self, offsets: list[list[Index]], column: Int) -> None:
        """Ask for the lines that finishing will touch, to have them by the time the sums are."""
        for operand in self.k.finish.streamed(self.out, self.others, self.k.extents[OUT]):
            for each in () if self.k.passes[0] else offsets:
                for line in range(0, self.tile.columns, LINE):
                    (operand + column + each[OUT] + line).prefetch()

    def _multiply(
        self,
        lefts: list[Pointer],
        right: Pointer,
        below: list[Pointer],
        ahead: Pointer | None,
        sums: list[Pointer],
        depth: Axes,
        resume: Value | None,
    ) -> list[Vector]:
        """One tile's sums over `depth`, added to those in `sums` where `resume` holds.

        Meanwhile it fetches the rows `below`, and its share of the panel `ahead`.
        """
        b, lanes, width = self.b, self.tile.lanes, self.tile.columns
        places = self._vectors(sums)
        tile = [b.register(b.constant(0, lanes, self.k.dot.dtype)) for _ in places]
        if resume is not None:
            with b.when(resume):
                for register, place in zip(tile, places, strict=True):
                    register.value = place.load(lanes)
        pace = blocks(width, self.tiles)  # floats fetched for each step of the depth
        spread = [
            Axis(size, (count(depth[i + 1 :]) * pace, s[RIGHT], *[s[LEFT]] * len(lefts + below)))
            for i, (size, s) in enumerate(depth)
        ]
        unroll = 4 if len(tile) <= 12 else 2
        steps = b.nest(spread, (ahead or right, right, *lefts, *below), unroll)
        for step, (fetched, panel, *numbers) in enumerate(steps):
            lines = [fetched + line for line in range(0, pace * unroll, LINE)] if ahead else []
            for line in () if step % unroll else lines + numbers[len(lefts) :]:
                line.prefetch()
            vectors = [(panel + column).load(lanes) for column in range(0, width, lanes)]
            registers = iter(tile)
            for number in numbers[: len(lefts)]:
                factor = number.load(lanes, stride=0)
                for vector, register in zip(vectors, registers, strict=False):
                    register.value = self.k.dot.add(register.value, factor, vector)
        return [register.value for register in tile]

    def _vectors(self, rows: list[Pointer]) -> list[Pointer]:
        """The places of a tile's vectors, given those of its rows."""
        return [row + at for row in rows for at in range(0, self.tile.columns, self.tile.lanes)]

    def _finish_tile(
        self, first: Int, top: Int, edge: Int, offsets: list[list[Index]], made: list[Vector]
    ) -> None:
        """Store a tile that starts at row `top` and column `edge`, from row `first` on."""
        b, vectors, shared = self.b, iter(made), -self.rows % self.tile.rows
        for i, row in enumerate(offsets):
            with b.when(top + i + 1 > first) if i < shared else contextlib.nullcontext():
                store = self.k.finish.at(b, self.out, self.others, row[OUT])
                for column in range(0, self.tile.columns, self.tile.lanes):
                    store(edge + column, next(vectors))

    def _finish_strip(self, first: Int, top: Int, strip: Pointer, pitch: int) -> None:
        """Store a strip that starts at row `top`, from row `first` on."""
        k, b, left_edge = self.k, self.b, self.first_panel * self.tile.columns
        # A long formula waits for its own results, unless several vectors go through it together.
        width = self.tile.columns
        if k.finish.formula.cost > _CHEAP_FINISH and self.tile.vectors <= 2:
            width *= 1 + divides(2 * width, self.width)
        for row in b.loop((first + self.tile.rows).at_most(self.rows), first):
            store = k.finish.at(b, self.out, self.others, self._row_at(row)[OUT])
            sums = strip + ((row - top) * pitch - left_edge)
            for column, size in b.vectors(k.columns, width, left_edge, self.width):
                store(column, (sums + column).load(size))
