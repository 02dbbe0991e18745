"""Cuts a loop into strands of rows, if no row of its batch ever meets another."""

from collections.abc import Set
from dataclasses import replace

from nevel.engine.backends.evaluation import plain
from nevel.engine.graphs import Graph
from nevel.engine.native.target import Target
from nevel.engine.primitives import Map, MatMul, Place, Slice, View, Walk
from nevel.engine.scan import Scan
from nevel.engine.sizes import is_open
from nevel.engine.values import Step, Type, Value, writer

_FEWEST_ROWS = 6  # with fewer, a product waits for weights that fill much of the cache

_LONGEST_TURN = 8
"""In rows times caches full of weights. A longer turn is better shared out among many threads."""


def count_for(loop: Scan, target: Target) -> int:
    """How many strands suit it. Each reads all weights in every turn, so they must stay cached."""
    carries, _, invariants = loop.kinds(loop.body.inputs)
    weights = sum(x.size * x.dtype.itemsize for x in invariants)
    if not carries or not carries[0].ndim or is_open(batch := carries[0].shape[0], weights):
        return 1
    if weights > target.cache or not _is_by_rows(loop, batch):
        return 1
    most = max(batch // _FEWEST_ROWS, 2 if weights <= target.cache // 4 else 1)
    # Three strands would leave one of two threads idle for half of the time.
    count = next(n for n in range(most, 0, -1) if batch % n == 0 and n != 3)
    return count if batch // count * weights <= _LONGEST_TURN * target.cache else 1


def one_of(loop: Scan, count: int) -> Scan:
    """The same loop for one of `count` strands."""
    body = loop.body.rewritten(plain)
    moving = _moving(loop, body)

    def narrowed(x: Value) -> Type:
        return ((x.shape[0] // count, *x.shape[1:]), x.dtype) if x in moving else x.type

    def function(*inputs: Value) -> list[Value]:
        known = dict(zip(body.inputs, inputs, strict=True))
        for step in body.steps:
            given, types = [known[x] for x in step.inputs], list(map(narrowed, step.outputs))
            made = writer().emit_all(step.action, given, types)
            known.update(zip(step.outputs, made, strict=True))
        return [known[y] for y in body.outputs]

    return replace(loop, body=Graph(function, map(narrowed, body.inputs)))


def _moving(loop: Scan, body: Graph) -> set[Value]:
    """The values that follow from a carry or a sequence."""
    found = set(body.inputs[: loop.carries + loop.sequences])
    for step in body.steps:
        found.update(() if found.isdisjoint(step.inputs) else step.outputs)
    return found


def _is_by_rows(loop: Scan, batch: int) -> bool:
    body = loop.body.rewritten(plain)
    moving = _moving(loop, body)
    return (
        moving.issuperset(body.outputs)
        and all(x.ndim and not is_open(*x.shape) and x.shape[0] == batch for x in moving)
        and all(_keeps_rows(step, moving) for step in body.steps if step.outputs[0] in moving)
    )


def _keeps_rows(step: Step, moving: Set[Value]) -> bool:
    """Whether each row of its output follows from just that row of the `moving` inputs.

    The output and those inputs are known to have the batch as their first axis.
    """
    match step.action:
        case Map():
            return all(x in moving or x.shape[0] == 1 for x in step.inputs)
        case MatMul():
            return step.inputs[1] not in moving and step.inputs[1].ndim == 2
        case View(offset):
            return not offset and step.inputs[0].size == step.output.size
        case Slice() as part:
            return _has_all_rows(part)
        case Place(parts):
            return moving >= set(step.inputs) and all(map(_has_all_rows, parts))
    return False


def _has_all_rows(part: Slice) -> bool:
    first, *others = part.walks
    return first == Walk(0, 1) and all(walk.source for walk in others)
