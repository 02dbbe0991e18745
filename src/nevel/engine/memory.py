"""Gives each value of a plan its place in one block of memory. Places are reused by lifetime."""

import bisect
import threading
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from nevel.engine.actions import Delivery, Load, Store
from nevel.engine.array.blocks import ALIGNMENT, address_of, allocate
from nevel.engine.sizes import typical
from nevel.engine.values import Step, Value

_BYTE = np.dtype(np.uint8)


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # start and end, in order

    def grow(self, size: int) -> int:
        self.size += size
        return self.size - size

    def take(self, size: int) -> int:
        if fitting := [hole for hole in self._holes if hole[1] - hole[0] >= size]:
            start, end = best = min(fitting, key=lambda hole: hole[1] - hole[0])
            at = self._holes.index(best)
            self._holes[at : at + 1] = [(start + size, end)] if start + size < end else []
            return start
        if self._holes and self._holes[-1][1] == self.size:
            self.size = self._holes.pop()[0]
        return self.grow(size)

    def give_back(self, start: int, size: int) -> None:
        holes, end = self._holes, start + size
        at = bisect.bisect(holes, (start, end))
        if at < len(holes) and holes[at][0] == end:
            end = holes.pop(at)[1]
        if at and holes[at - 1][1] == start:
            at -= 1
            start = holes.pop(at)[0]
        holes.insert(at, (start, end))


class Workspace(threading.local):
    """A thread's memory for sessions that take turns. If it grows, older ones keep their block."""

    def __init__(self) -> None:
        self._block = allocate(0, _BYTE)
        self.address = address_of(self._block)
        """That of the block that `take` last gave."""

    def take(self, size: int) -> np.ndarray:
        if size > self._block.size:
            block = allocate(max(size, 2 * self._block.size), _BYTE)
            self._block, self.address = block, address_of(block)
        return self._block


workspace = Workspace()
"""The one that single functions and procedures share."""


class Layout(NamedTuple):
    starts: dict[Value, int]
    size: int
    """Both count bytes."""

    def arrays(self, shared: Workspace | None) -> dict[Value, np.ndarray]:
        """Flat arrays for one session."""
        block = shared.take(self.size) if shared else allocate(self.size, _BYTE)
        return {
            value: block[start : start + value.size * value.dtype.itemsize].view(value.dtype)
            for value, start in self.starts.items()
        }


def lay_out(steps: Sequence[Step], elsewhere: Collection[Value], backward_repeats: bool) -> Layout:
    """Places for the values that own memory, but for those that live `elsewhere`."""
    last_forward = sum(not step.backward for step in steps) - 1
    last_read: dict[Value, int] = {}
    lasting: set[Value] = set()
    for index, step in enumerate(steps):
        last_read.update((value, index) for value in step.outputs)
        for value in (each.base for each in step.inputs):
            until = index
            if value.step.steady and not (step.steady and step.sources == value.step.sources):
                lasting.add(value)  # it will be read again without being made again
            if isinstance(step.action, Store):  # deliveries are made when the pass has ended
                until = len(steps) - 1 if step.backward else last_forward
                lasting.update([value] if step.action.delivery is Delivery.LEND else ())
            if backward_repeats and step.backward and not value.step.backward:
                lasting.add(value)
            last_read[value] = max(last_read[value], until)

    arena, starts = _Arena(), {}
    owners = [value for value in last_read if value.base is value and value not in elsewhere]
    born: dict[Step, list[Value]] = {}
    dying: dict[int, list[Value]] = {}
    for value in owners:
        if value in lasting:
            starts[value] = arena.grow(_footprint(value))
        else:
            born.setdefault(value.step, []).append(value)
            dying.setdefault(last_read[value], []).append(value)
    for index, step in enumerate(steps):
        for value in born.get(step, ()):
            starts[value] = arena.take(_footprint(value))
        for value in dying.get(index, ()):
            arena.give_back(starts[value], _footprint(value))
    return Layout(starts, arena.size)


def shared_slots(steps: Sequence[Step], elsewhere: Collection[Value]) -> list[list[Value]]:
    """For one pass with open sizes: groups of values that never live together.

    A group needs only as much room as its largest member, whichever that turns out to be.
    """
    last_read = {value: index for index, step in enumerate(steps) for value in step.outputs}
    for index, step in enumerate(steps):
        for value in (each.base for each in step.inputs if each.base not in elsewhere):
            until = len(steps) if isinstance(step.action, Store) else index
            last_read[value] = max(last_read[value], until)
    slots: list[list[Value]] = []
    rooms: list[int] = []
    for index, step in enumerate(steps):
        for value in (each for each in step.outputs if each.base is each and each not in elsewhere):
            need = typical(value.size) * value.dtype.itemsize
            born = 0 if isinstance(step.action, Load) else index  # inputs are written beforehand
            free = [i for i, slot in enumerate(slots) if last_read[slot[-1]] < born]
            if not free:
                free.append(len(slots))
                slots.append([])
                rooms.append(0)
            best = min(free, key=lambda i: (rooms[i] < need, abs(rooms[i] - need)))
            slots[best].append(value)
            rooms[best] = max(rooms[best], need)
    return slots


def _footprint(value: Value) -> int:
    # The spare line keeps arrays of a round size from competing for the same cache sets.
    return (value.size * value.dtype.itemsize // ALIGNMENT + 2) * ALIGNMENT
