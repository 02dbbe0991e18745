"""Which results of a program share a block of memory, because they are never needed together."""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nevel.convert.runtime.program import Program, Value


class Buffers(NamedTuple):
    sizes: list[int]
    places: dict[Value, int]
    """The buffer of each value that is used and is no parameter."""


def share_buffers(program: Program, size_of: Callable[[Value], int]) -> Buffers:
    """Make as many buffers as values are ever alive at once, and give each value the first fit.

    The sizes and the order are nnabla's, so that the files come out the same.
    """
    moments = list(_alive(program))
    ranked = (sorted(map(size_of, alive), reverse=True) for alive in moments)
    sizes = [max(each) for each in itertools.zip_longest(*ranked, fillvalue=0)][::-1]
    places: dict[Value, int] = {}
    for alive in moments:
        busy = {places[each] for each in alive if each in places}
        for value in (each for each in alive if each not in places):
            free = [place for place in range(len(sizes)) if place not in busy]
            place = next((each for each in free if sizes[each] >= size_of(value)), free[0])
            sizes[place] = max(sizes[place], size_of(value))
            places[value] = place
            busy.add(place)
    return Buffers(sizes, places)


def _alive(program: Program) -> Iterator[list[Value]]:
    """For each step, the values that must be in memory, in the order of their declaration."""
    end = max(len(program.steps), 1)
    first, last = dict.fromkeys(program.inputs, 0), dict.fromkeys(program.inputs, 0)
    for moment, step in enumerate(program.steps):
        for value in (*step.inputs, *step.outputs):
            first.setdefault(value, moment)
            last[value] = moment
    last |= dict.fromkeys(program.outputs, end)
    born = collections.defaultdict(list)
    for value in last:
        if not value.is_parameter:
            born[first.get(value, 0)].append(value)
    order = {value: position for position, value in enumerate(program.values)}
    alive: list[Value] = []
    for moment in range(end):
        alive = [each for each in alive if last[each] >= moment] + born[moment]
        yield sorted(alive, key=order.__getitem__)
