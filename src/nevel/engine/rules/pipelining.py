"""Joins a kernel to the one that feeds it, where both work through that value slice by slice.

So Winograd's three stages become one kernel, and so do a product and the softmax after it.
"""

import math

from nevel.engine.actions import Native, Use, uses_of
from nevel.engine.formula import FLOAT
from nevel.engine.graphs import Rules
from nevel.engine.native.pipeline import Pipeline, Stage
from nevel.engine.sizes import divides, is_open, typical, without_examples
from nevel.engine.values import Step, Value, Writer

rules = Rules()

ENOUGH_PARTS = 16
"""Fewer would leave threads idle."""

MOST_PRIVATE = 2**18
"""Floats that one task may hold on its stack, from one stage to the next."""

MOST_STACK = 3 * 2**17
"""The same with the stages' own scratch. A thread of Python on Windows has only 2 MB."""

_SMALLEST = 2**15  # a value of fewer floats stays in the cache anyway


def _lone_use(step: Step) -> Use | None:
    uses = uses_of(step)
    return uses[0] if len(uses) == len(step.outputs) == 1 and not uses[0].offsets else None


@rules.on("Native")
def joined_to_its_source(w: Writer, step: Step) -> Value | None:
    if not (second := _lone_use(step)):
        return None
    for position, value in enumerate(step.inputs):
        source = value.base.step
        private = value.readers == value.base.readers == 1 and step.inputs.count(value) == 1
        together = (source.steady, source.backward) == (step.steady, step.backward)
        fits = (
            value.dtype == FLOAT
            and value.base.size == value.size
            and typical(value.size) >= _SMALLEST
        )
        if not (private and together and fits and (first := _lone_use(source))):
            continue
        others = [each for each in step.inputs if each is not value]
        inputs = [*source.inputs, *others]
        places = [*range(len(source.inputs), len(inputs)), len(inputs)]
        places.insert(position, -1)
        reader = Stage(second.kernel, tuple(places[i] for i in second.operands))
        if pipeline := _joined(first, reader, value.size):
            use = Use(pipeline, (*range(len(inputs)), -1))
            return w.emit(Native((use,)), inputs, *step.output.type)
    return None


def _joined(first: Use, reader: Stage, size: int) -> Pipeline | None:
    """`first`, whose output is private value -1, and then `reader`."""
    stages = [Stage(first.kernel, first.operands)]
    private: tuple[int, ...] = (size,)
    if isinstance(earlier := first.kernel, Pipeline):
        private = (*earlier.private, size)
        stages = [
            Stage(kernel, tuple(i - 1 if i < 0 else first.operands[i] for i in operands))
            for kernel, operands in earlier.stages
        ]
    stages.append(reader)
    with without_examples():
        cuts = [
            kernel.slices(position, private[operand])
            for kernel, operands in stages
            for position, operand in enumerate(operands)
            if operand < 0
        ]
    parts = _common_divisor(cuts)
    held = [size // parts for size in private]
    fits = typical(parts) >= ENOUGH_PARTS and not is_open(*held) and sum(held) <= MOST_PRIVATE
    pipeline = Pipeline(tuple(stages), private, parts)
    return pipeline if fits and pipeline.scratch <= MOST_STACK else None


def _common_divisor(sizes: list[int]) -> int:
    if not is_open(*sizes):
        return math.gcd(*sizes)
    return next((each for each in sizes if all(divides(each, size) for size in sizes)), 1)
