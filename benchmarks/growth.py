"""Grows a row of the op table to an ordinary size, knowing nothing about its op.

Sizes are doubled in turn. A size seldom stands alone: channels appear in the input, the weight and
the bias. So the op's own shape rule picks the fewest equal sizes that can double together.
"""

import itertools
import math
from dataclasses import replace

from benchmarks.stopwatch import applier
from nevel.base.errors import GraphError
from nevel.ops import REGISTRY
from nevel.ops.call import bind

SIZE_ARGUMENTS = ("shape", "output_size", "sizes", "num", "stop")
MOST_TOGETHER = 7


def grown(row, elements):
    """`row`, with about `elements` in its largest array, or as near to that as its op allows."""
    while True:
        before = row
        for slot in sizes_of(row):
            if largest(row) * 1.5 > elements:
                return row
            row = doubled(row, slot) or row
        if row is before:
            return row


def largest(row):
    shapes = [*(each.shape for each in row.inputs), *output_shapes(row)]
    return max(map(math.prod, shapes))


def output_shapes(row):
    shapes = tuple(each.shape for each in row.inputs)
    return bind(REGISTRY[row.op], shapes, row.args, row.n_outputs).output_shapes


def sizes_of(row):
    """Each size that may grow, by its input's position or its argument's name, and its axis."""
    owners = dict(enumerate(each.shape for each in row.inputs))
    owners |= {name: row.args[name] for name in SIZE_ARGUMENTS if row.args.get(name)}
    return {
        (owner, axis): size
        for owner, sizes in owners.items()
        for axis, size in enumerate(sizes if isinstance(sizes, tuple | list) else [sizes])
        if size > 1  # an axis of size 1 is there to be stretched
    }


def doubled(row, slot):
    """`row` with the size at `slot` doubled, or None if that does not work or adds no work."""
    sizes = sizes_of(row)
    equal = [other for other, size in sizes.items() if size == sizes[slot] and other != slot]
    fewest = (some for n in range(MOST_TOGETHER) for some in itertools.combinations(equal, n))
    rest = [other for other in sizes if other != slot]
    multiples = (some for n in (1, 2) for some in itertools.combinations(rest, n))
    for others in itertools.chain(fewest, [equal], multiples):
        candidate = with_doubled(row, {slot, *others})
        try:
            (before, *_), (after, *_) = output_shapes(row), output_shapes(candidate)
            if slot[0] != 0 and math.prod(after) < 2 * math.prod(before):
                return None  # such as a convolution's window
            applier(**job_of(candidate))().forward()  # some ops restrict their data, too
        except (GraphError, ValueError):
            continue
        return candidate
    return None


def with_doubled(row, slots):
    def sized(owner, sizes):
        if not isinstance(sizes, tuple | list):
            return sizes * 2 if (owner, 0) in slots else sizes
        return tuple(n * 2 if (owner, axis) in slots else n for axis, n in enumerate(sizes))

    inputs = [replace(each, shape=sized(i, each.shape)) for i, each in enumerate(row.inputs)]
    args = {name: sized(name, row.args[name]) for name in SIZE_ARGUMENTS if name in row.args}
    return replace(row, inputs=tuple(inputs), args=row.args | args)


def job_of(row):
    """The arguments of `stopwatch.applier`. Gradients are left out where nnabla has none."""
    return {
        "function": row.function,
        "arrays": row.arrays(),
        "needs": [need and row.nnabla != "forward" for need in row.needs],
        "args": row.args,
        "n_outputs": row.n_outputs,
    }
