"""Finds attention: a product whose left operand is a softmax of another product, and only that.

The steps between the two products are read as one formula. So it does not matter how they spell
the softmax, the scale or the masks, or which reshapes lie among them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nevel.engine.actions import Native, Use, uses_of
from nevel.engine.graphs import Rules
from nevel.engine.native.attention import OUT, Attention
from nevel.engine.native.axes import Axes, Axis, axes_of, count, merged
from nevel.engine.native.dots import Dot
from nevel.engine.native.paired_attention import PairedAttention
from nevel.engine.native.tiling import best_tile
from nevel.engine.primitives import MatMul, Permute, Shape, View, strides_of
from nevel.engine.rules import regions
from nevel.engine.rules.kernels import is_float
from nevel.engine.rules.layout import inverse
from nevel.engine.rules.literals import with_literals
from nevel.engine.rules.nests import Lying, cut, joined, lying, stretched, zipped
from nevel.engine.rules.softmax import around_softmax
from nevel.engine.sizes import is_open, typical
from nevel.engine.values import Step, Value, Writer

rules = Rules()

_WIDEST_HEAD = 512  # a task holds its queries and their results on the stack
_FEWEST_QUERIES = 3  # with fewer, so many lanes idle that separate products are faster

_QUERIES, _KEYS, _DEPTH, _COLUMNS = range(4)
_ROLES = (_QUERIES, _DEPTH), (_DEPTH, _KEYS), (_KEYS, _COLUMNS), (_QUERIES, _COLUMNS)
"""The last two axes of query, transposed key, value and output. A mask has queries and keys."""


class _Matrices(NamedTuple):
    """How a kernel walks one operand."""

    batch: Axes
    strides: tuple[int, ...]
    """Of the last two axes."""


@rules.on("MatMul")
def attention(w: Writer, step: Step) -> Value | None:
    if step.backward or not (between := _steps_from_scores(step)):
        return None
    scores, *between = between
    (query, key), (weights, value) = scores.inputs, step.inputs
    sizes = *weights.shape[-2:], query.shape[-1], value.shape[-1]
    queries, _, *widths = sizes
    if is_open(*widths) or max(widths) > _WIDEST_HEAD or typical(queries) < _FEWEST_QUERIES:
        return None
    inputs = list(dict.fromkeys([scores.output, *regions.inputs_of(between)]))
    formula = regions.formula_of(between, inputs, [weights])
    formula, (_, *masks) = with_literals(formula, inputs)
    if not (softmax := around_softmax(formula)):
        return None

    batches = [scores.output.shape[:-2]] * 2 + [step.output.shape[:-2]] * 2
    for mask in masks:
        batch, *others = {s.outputs[0].shape[:-2] for s in between if mask in s.inputs}
        if others:
            return None
        batches.append(batch)
    operands = [query, key, value, step.output, *masks]
    found = [_located(x, batches[i], scaled=i < 2) for i, x in enumerate(operands)]
    places, walks = zip(*found, strict=True)
    if (axes := _axes(walks, sizes)) is None:
        return None
    strip = 2 * w.target.lanes if is_open(queries) else queries  # short requests waste little
    tile = best_tile(value.shape[-1], strip, w.target)
    fields = *axes, places[0].factor * places[1].factor, *softmax, tile
    paired = PairedAttention(*fields, Dot.for_bfloat16(w.target))
    kernel = paired if w.target.bfloat16 and paired.pays else Attention(*fields)
    inputs = [each.operand(w) for i, each in enumerate(places) if i != OUT]
    use = Use(kernel, (*range(OUT), -1, *range(OUT, len(inputs))))
    return w.emit(Native((use,)), inputs, step.output.shape)


def _steps_from_scores(step: Step) -> list[Step]:
    """The product that makes the scores for the product `step`, and the steps between the two."""
    weights = step.inputs[0]
    if not _is_plain_product(step) or weights.shape[:-2] != step.output.shape[:-2]:
        return []
    queries, keys = weights.shape[-2:]

    def is_like_weights(shape: Shape) -> bool:
        rows = math.prod(shape[:-1]) * keys == weights.size
        return rows and shape[-2:] in ((queries, keys), (queries, 1))

    def admits(each: Step) -> bool:
        if step.inputs[1] in each.outputs:
            return False
        if isinstance(each.action, MatMul):
            whole = each.output.size == weights.size and is_like_weights(each.output.shape)
            return whole and _is_plain_product(each)
        if each.action == View():
            return each.inputs[0].size == each.output.size and all(
                is_like_weights(x.shape) for x in (*each.inputs, each.output)
            )
        return (domain := regions.domain_of(each)) is not None and is_like_weights(domain)

    steps = regions.private_steps(step, admits, ends=lambda each: each.action == MatMul())
    scores = next((each for each in steps if each.action == MatMul()), None)
    return regions.following(steps, lambda each: each is scores)


def _is_plain_product(step: Step) -> bool:
    """Whether it is of floats, and sums along no axis of the batch."""
    batch = step.output.shape[:-2]
    fits = (n in (1, m) for x in step.inputs for n, m in zip(x.shape, batch, strict=False))
    return is_float(step) and all(fits)


def _located(value: Value, batch: Shape, scaled: bool) -> tuple[Lying, _Matrices]:
    """Where a kernel reads `value`, which is stretched to `batch`: as it lies, or from a copy."""
    place = lying(value, scaled)
    if (parts := cut(place.nest, value.shape)) and (walk := _matrices(parts, batch)):
        return place, walk
    *leading, down, across = strides_of(value.shape)
    return Lying.whole(value), _Matrices(merged(axes_of(batch, leading)), (down, across))


def _matrices(parts: Sequence[Axes], batch: Shape) -> _Matrices | None:
    """From a nest for each axis, if those of the last two are a single stride."""
    if any(len(part) > 1 for part in parts[-2:]):
        return None
    strides = tuple(part[0].strides[0] if part else 0 for part in parts[-2:])
    return _Matrices(joined(stretched(parts[:-2], batch)), strides)


def _axes(walks: Sequence[_Matrices], sizes: Shape) -> tuple[Axes, Axis, Axis, Axis, Axis] | None:
    """The batch, queries, keys, depth and columns of a kernel with these operands."""
    batch = walks[0].batch
    for walk in walks[1:]:
        if (both := zipped(batch, walk.batch)) is None:
            return None
        batch = both
    roles = *_ROLES, *[(_QUERIES, _KEYS)] * (len(walks) - len(_ROLES))
    pairs = zip(roles, walks, strict=True)
    strides = [dict(zip(own, walk.strides, strict=True)) for own, walk in pairs]
    queries, keys, depth, columns = (
        Axis(size, tuple(each.get(role, 0) for each in strides)) for role, size in enumerate(sizes)
    )
    return merged(batch), queries, keys, depth, columns


@rules.on("Permute")
def written_where_it_is_wanted(w: Writer, step: Step) -> Value | None:
    """Attention's heads are joined next, so its kernel may as well write them side by side."""
    assert isinstance(step.action, Permute)
    (value,), source = step.inputs, step.inputs[0].base.step
    uses, alone = uses_of(source), value.readers == value.base.readers == 1
    if not (uses and isinstance(kernel := uses[0].kernel, Attention) and alone):
        return None
    axes = *kernel.batch, kernel.queries, kernel.columns
    in_order = [axis.strides[OUT] for axis in axes] == list(strides_of([a.size for a in axes]))
    if not in_order or value.size != value.base.size:
        return None
    strides = strides_of(step.output.shape)
    nest = merged(axes_of(value.shape, [strides[axis] for axis in inverse(step.action.axes)]))
    shape = count(kernel.batch), kernel.queries.size, kernel.columns.size
    if not (parts := cut(nest, shape)) or not (walk := _matrices(parts, shape[:1])):
        return None
    if walk.strides[1] not in (0, 1) or (both := zipped(kernel.batch, walk.batch)) is None:
        return None
    batch = tuple(_written(Axis(size, own[:-1]), own[-1]) for size, own in both)
    moved = replace(kernel, batch=batch, queries=_written(kernel.queries, walk.strides[0]))
    return w.emit(Native((uses[0]._replace(kernel=moved),)), source.inputs, step.output.shape)


def _written(axis: Axis, stride: int) -> Axis:
    return Axis(axis.size, (*axis.strides[:OUT], stride, *axis.strides[OUT + 1 :]))
