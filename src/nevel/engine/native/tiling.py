"""How a matrix product is cut up: into tiles for the registers, and blocks for the cache."""

from __future__ import annotations

from typing import NamedTuple

from nevel.engine.native.axes import blocks
from nevel.engine.native.target import Target
from nevel.engine.sizes import is_open, largest, typical

MOST_ROWS, _MOST_COLUMNS = 96, 256  # of a block, whose sums may have to live on the stack
ENOUGH_TASKS = 16


class Tile(NamedTuple):
    rows: int
    vectors: int
    lanes: int
    cached: int
    """Floats of the right operand that one task may keep in the second-level cache."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


def best_tile(rows: int, columns: int, target: Target, spare: int = 0) -> Tile:
    """The tile that covers the output in the fewest cycles, given two FMA units.

    It leaves `spare` registers free.
    """
    rows = MOST_ROWS if is_open(rows) else rows
    columns = _MOST_COLUMNS if is_open(columns) else columns

    def cycles(tile: Tile) -> float:
        products, loads = tile.rows * tile.vectors, tile.rows + tile.vectors
        each = max(products / 2, loads / 2, 5) + loads / 8 + tile.vectors / 2
        return each * blocks(rows, tile.rows) * blocks(columns, tile.columns)

    # The cache also holds the next block, as it is fetched, and the other operands pass through.
    cached = target.cache // 4 // 4
    tiles = [
        Tile(height, vectors, target.lanes, cached)
        for height in range(1, 9)
        for vectors in range(1, 9)
        if height * vectors + (vectors + 1 if height > 1 else 2) <= target.registers - spare
    ]
    return min(tiles, key=cycles)


def largest_block(tile: Tile, depth: int) -> tuple[int, int]:
    """The most tiles down and panels across of one task. `depth` is that of one pass."""
    columns = min(tile.cached // max(typical(depth), 1), _MOST_COLUMNS)
    return MOST_ROWS // tile.rows, max(columns // tile.columns, 1)


def best_block(
    tile: Tile, batch: int, rows: int, depth: int, columns: int, wide: bool
) -> tuple[int, int]:
    """The tiles down and the panels across of one task. They are open if the output's shape is.

    It is `wide` rather than square if each task copies its rows first, and should use them often.
    """
    totals = blocks(rows, tile.rows), blocks(columns, tile.columns)
    down, across = map(blocks, totals, largest_block(tile, depth))
    if is_open(batch, rows, columns):
        across = largest(across, blocks(ENOUGH_TASKS, batch * down))
    while not is_open(batch, rows, columns) and batch * down * across < ENOUGH_TASKS:
        tiles, panels = blocks(totals[0], down), blocks(totals[1], across)
        is_too_wide = not wide and panels * tile.columns > tiles * tile.rows
        if panels > 1 and (is_too_wide or tiles <= 4):
            across *= 2
        elif tiles > 4:
            down *= 2
        else:
            break
    return blocks(totals[0], down), blocks(totals[1], across)
