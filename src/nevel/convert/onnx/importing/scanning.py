"""A step that is repeated along a sequence: written out for `convert`, and one loop for `load`."""

from collections.abc import Callable, Sequence
from typing import Any

from nevel.convert.onnx.importing.purpose import carrier, for_load
from nevel.convert.onnx.importing.values import Step, Value, stack, steps_behind
from nevel.engine.scan import scan

Turn = Callable[..., Sequence[Value]]
"""Takes the states and a slice of each sequence. Gives the next states, and then one output."""


def scanned(
    turn: Turn, states: Sequence[Value], sequences: Sequence[Value], backward: bool
) -> list[Value]:
    """The final states, and then the outputs of all turns in the order of the sequences."""
    if for_load():
        return _as_loop(turn, states, sequences, backward)
    times, outputs = range(sequences[0].shape[0]), {}
    for time in reversed(times) if backward else times:
        *states, outputs[time] = turn(*states, *(x.at(0, time) for x in sequences))
    return [*states, stack([outputs[time] for time in times])]


def _as_loop(
    turn: Turn, states: Sequence[Value], sequences: Sequence[Value], backward: bool
) -> list[Value]:
    types = [(x.shape, x.dtype) for x in states] + [(x.shape[1:], x.dtype) for x in sequences]
    start = Step("", [], {}, [shape for shape, _ in types])
    results = turn(*(Value(shape, dtype, start, i) for i, (shape, dtype) in enumerate(types)))
    inner = {start: None}
    for step in steps_behind(results):
        if any(x.step in inner for x in step.inputs):
            inner[step] = None
    invariants = list({x: None for step in inner for x in step.inputs if x.step not in inner})

    def body(*given: Any) -> list[Any]:
        outer, made = dict(zip(invariants, given[len(types) :], strict=True)), {start: given}

        def value(x: Value) -> Any:
            return made[x.step][x.index].astype(carrier(x.dtype)) if x.step in made else outer[x]

        for step in inner:
            if step.emit:
                made[step] = tuple(step.emit([value(x) for x in step.inputs]))
        return [value(y) for y in results]

    def emit(given: list[Any]) -> list[Any]:
        parts = given[: len(states)], given[len(states) : len(types)], given[len(types) :]
        finals, stacks = scan(body, *parts, reverse=backward)
        return [*finals, stacks[-1]]

    shapes = [*(x.shape for x in states), (sequences[0].shape[0], *results[-1].shape)]
    loop = Step("Scan", [*states, *sequences, *invariants], {}, shapes, emit=emit)
    return [Value(shapes[i], y.dtype, loop, i) for i, y in enumerate(results)]
