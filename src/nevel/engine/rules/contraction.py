"""Sums of products, said as loop nests. Picks the kernel, and packs the right operand for it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nevel.engine.actions import Native, Use
from nevel.engine.formula import Formula, identity
from nevel.engine.native.axes import Axes, Axis, blocks, count, merged, split
from nevel.engine.native.dots import Dot
from nevel.engine.native.kernel import Finish, Kernel
from nevel.engine.native.loop import Loop
from nevel.engine.native.movement import copy_kernel
from nevel.engine.native.pairing import Pairing
from nevel.engine.native.product import LEFT, OUT, RIGHT, Product
from nevel.engine.native.tiling import MOST_ROWS, best_tile
from nevel.engine.primitives import Shape, strides_of
from nevel.engine.rules.kernels import apart, native, reduced, total_of_parts
from nevel.engine.sizes import divides, is_open, magnitude, typical
from nevel.engine.values import Value, Writer

_TIMES = Formula.trace(lambda left, right: left * right, 2)
_SMALL_OUTPUT = 2**16  # fewer outputs than this make too few tasks, unless the depth is shared out
_FEWEST_USES = 16  # of each number, to repay its rounding to bfloat16
_SHORT_ROW = 64  # a right operand with rows no longer than this is as good as packed


@dataclass(frozen=True)
class Contraction:
    """out += left * right over `axes` and `columns`, whose strides are for those three.

    Axes that the output does not move along are summed. Along `columns`, the left operand stands
    still and the output is contiguous.
    """

    axes: Axes
    columns: Axis
    offsets: tuple[int, int, int] = (0, 0, 0)
    batch: Axes = ()
    """Further axes that are not summed, whose trips stay products of their own, to be pipelined."""
    dot: Dot = Dot.FMA

    @property
    def depth(self) -> Axes:
        """The summed axes, in the order in which the left operand lies in memory."""
        found = [axis for axis in self.axes if axis.size != 1 and not axis.strides[OUT]]
        return tuple(sorted(found, key=lambda axis: -_signed(axis.strides[LEFT])))

    @property
    def kept(self) -> Axes:
        return tuple(axis for axis in self.axes if axis.size != 1 and axis.strides[OUT])


def contract(
    w: Writer, left: Value, right: Value, shape: Shape, parts: Sequence[Contraction]
) -> Value:
    """A new value, each element of which is written by exactly one of `parts`."""
    size, first = math.prod(shape), parts[0]
    if len(parts) == 1 and _lanewise(first) and typical(count(first.depth)) > 1:
        kernel, packed = _loop(w, first, right)
        return reduced(w, _TIMES, [left, packed], kernel.axes, kernel.summed, kernel.offsets, shape)
    is_fixed = first.dot is Dot.FMA and not is_open(size, count(first.depth))
    if len(parts) == 1 and is_fixed and size < _SMALL_OUTPUT and count(first.depth) >= 4096:
        shares = min(_SMALL_OUTPUT // size * 4, 32)
        outer, inner = split(merged(first.depth), max(count(first.depth) // shares, 512))
        if 1 < count(outer) <= 4 * shares:
            shared = replace(first, axes=(*apart(outer, size), *first.kept, *inner))
            return total_of_parts(w, _emit(w, left, right, (count(outer), size), [shared]), shape)
    return _emit(w, left, right, shape, parts)


def _emit(
    w: Writer, left: Value, right: Value, shape: Shape, parts: Sequence[Contraction]
) -> Value:
    if w.target.bfloat16 and (paired := _in_pairs(w, left, right, parts)):
        left, right, parts = paired
    made = [(_loop if _lanewise(part) else _product)(w, part, right) for part in parts]
    uses = tuple(Use(kernel, (0, 1 + i, -1)) for i, (kernel, _) in enumerate(made))
    return w.emit(Native(uses), [left, *(packed for _, packed in made)], shape, parts[0].dot.dtype)


def _in_pairs(
    w: Writer, left: Value, right: Value, parts: Sequence[Contraction]
) -> tuple[Value, Value, list[Contraction]] | None:
    """The same in bfloat16, with neighbours along the depth in one word, if that pays."""
    first = parts[0]
    rows = typical(count(axis for axis in first.kept if not axis.strides[RIGHT]))
    repays = typical(first.columns.size) >= _FEWEST_USES and (
        rows >= _FEWEST_USES or right.step.steady
    )
    even = [
        axis
        for axis in first.depth
        if divides(2, axis.size)
        and min(map(_signed, axis.strides[:OUT])) > 0
        and all(part.axes.count(axis) == 1 for part in parts)
    ]
    if first.dot is not Dot.FMA or not (repays and even):
        return None
    axis, dot = even[-1], Dot.for_bfloat16(w.target)
    left, right = (
        native(w, [Pairing(x.size - distance, distance)], [x], (x.size - distance,))
        for x, distance in zip((left, right), axis.strides, strict=False)
    )
    halved = {axis: axis.every(2, axis.size // 2)}
    return (
        left,
        right,
        [replace(p, axes=tuple(halved.get(a, a) for a in p.axes), dot=dot) for p in parts],
    )


def _lanewise(part: Contraction) -> bool:
    """Whether vectors run along groups, as in a depthwise convolution, for want of columns."""
    contiguous = (a for a in part.kept if a.strides[LEFT] == a.strides[OUT] == 1)
    return (
        part.columns.size == 1
        and part.dot is Dot.FMA
        and not part.batch
        and count(part.depth) > 0
        and any(a.strides[RIGHT] for a in contiguous)
    )


def _loop(w: Writer, part: Contraction, right: Value) -> tuple[Loop, Value]:
    *outer, lanes = sorted(part.kept, key=lambda axis: -magnitude(axis.strides[OUT]))
    depth, offsets = part.depth, part.offsets
    if lanes.strides[RIGHT] != 1:
        moving = [axis for axis in (*outer, *depth, lanes) if axis.strides[RIGHT]]
        strides = dict(zip(moving, strides_of([axis.size for axis in moving]), strict=True))
        copy = [Axis(axis.size, (axis.strides[RIGHT], strides[axis])) for axis in moving]
        right = native(w, [copy_kernel(copy, (offsets[RIGHT], 0))], [right], (count(moving),))
        *outer, lanes = (_restrided(axis, strides.get(axis, 0)) for axis in (*outer, lanes))
        depth = tuple(_restrided(axis, strides.get(axis, 0)) for axis in depth)
        offsets = (offsets[LEFT], 0, offsets[OUT])
    return Loop(_TIMES, (*merged(outer), lanes), merged(depth), offsets), right


def _product(w: Writer, part: Contraction, right: Value) -> tuple[Kernel, Value]:
    batch = tuple(axis for axis in part.kept if axis.strides[RIGHT])
    rows = merged(axis for axis in part.kept if not axis.strides[RIGHT])
    depth, columns, offsets = part.depth, part.columns.size, part.offsets
    tile = best_tile(count(rows), columns, w.target, part.dot.spare_registers)
    width, step = tile.columns, part.columns.strides[RIGHT]
    if not count(depth):
        depth = (Axis(0, (0, 0, 0)),)
    whole_vectors = step == 1 and divides(width, columns)
    read_once = typical(count((*part.batch, *rows))) <= MOST_ROWS and not right.step.steady
    close = all(magnitude(axis.strides[RIGHT]) <= _SHORT_ROW for axis in depth[-1:])
    product = functools.partial(
        Product,
        rows=rows,
        columns=columns,
        tile=tile,
        dot=part.dot,
        finish=Finish(identity(part.dot.dtype)),
    )
    if not count(depth) or (whole_vectors and (close or read_once)):
        batch = *merged(part.batch), *merged(batch)
        return product(batch, depth=merged(depth), panel_stride=width, offsets=offsets), right

    shape = (*(a.size for a in batch), blocks(columns, width), *(a.size for a in depth), width)
    strides = strides_of(shape)
    panel = count(depth) * width
    others = (*strides[: len(batch)], *strides[len(batch) + 1 : -1])
    pairs = list(zip((*batch, *depth), others, strict=True))
    walk = [Axis(axis.size, (axis.strides[RIGHT], stride)) for axis, stride in pairs]
    whole = (columns - is_open(columns)) // width  # an open tail is never empty, but may be full
    tail = columns - whole * width
    copies = [
        copy_kernel(
            [*walk, Axis(panels, (step * width, panel)), Axis(lanes, (step, 1))],
            (offsets[RIGHT] + first * width * step, first * panel),
        )
        for first, panels, lanes in [(0, whole, width), (whole, 1, tail)]
        if is_open(panels) or (panels and lanes)
    ]
    if not divides(width, columns):
        # Copies of the last column fill the last panel, and its real columns then overwrite them.
        starts = offsets[RIGHT] + (columns - 1) * step, whole * panel
        copies.insert(0, copy_kernel([*walk, Axis(width, (0, 1))], starts))
    packed = [_restrided(axis, stride) for axis, stride in pairs]
    batch, depth = (
        (*merged(part.batch), *merged(packed[: len(batch)])),
        merged(packed[len(batch) :]),
    )
    kernel = product(
        batch, depth=depth, panel_stride=panel, offsets=(offsets[LEFT], 0, offsets[OUT])
    )
    return kernel, native(
        w, copies, [right], (math.prod(shape[: -len(part.depth) - 1]), count(depth), width)
    )


def _signed(stride: int) -> int:
    return magnitude(stride) if is_open(stride) else stride


def _restrided(axis: Axis, right: int) -> Axis:
    return Axis(axis.size, (axis.strides[LEFT], right, axis.strides[OUT]))
