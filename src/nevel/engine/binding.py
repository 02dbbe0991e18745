"""A program's steps as tables of sizes, which become addresses once the unknowns have values.

All sizes that a program needs are computed in one call. The tables hold positions in its result, so
binding a new shape takes a few operations of NumPy, however many kernels there are.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nevel.engine.actions import Native, Repeat, Store, Use, uses_of
from nevel.engine.array.blocks import ALIGNMENT, address_of
from nevel.engine.backends import on_numpy
from nevel.engine.graphs import Graph
from nevel.engine.memory import shared_slots
from nevel.engine.native import runner
from nevel.engine.native.kernel import Kernel
from nevel.engine.primitives import LibraryCall, View
from nevel.engine.program import kernel_of
from nevel.engine.sizes import (
    evaluator,
    holds_sizes,
    substituted,
    typical,
    value_of,
    without_examples,
)
from nevel.engine.values import Step, Value, writer

Work = Callable[[], None]

_LARGE_OUTPUT = 2**18  # elements; a smaller one is copied sooner than its addresses are changed


class Tables:
    """Where each value is. Those that are `held` lie in their own arrays, the rest in one block."""

    def __init__(
        self, steps: Sequence[Step], held: Mapping[Value, np.ndarray], outside: Sequence[Value] = ()
    ) -> None:
        """The values that lie `outside` get the slots from 1 on, and no room in the block."""
        self._sizes: dict[Any, int] = {0: 0}
        self._held, self.arrays = dict(held), list(held.values())
        self._outside = set(outside)
        shared = shared_slots(steps, {*held, *outside})
        slots = [*([value] for value in outside), *shared]
        self._slot = {value: number for number, slot in enumerate(slots, 1) for value in slot}
        members = [[0]] * (1 + len(outside))
        members += [[x.size * x.dtype.itemsize for x in slot] for slot in shared]
        self._members = self.positions([size for slot in members for size in slot])
        self._firsts = np.cumsum([0, *map(len, members[:-1])])

    def positions(self, sizes: Sequence[Any]) -> np.ndarray:
        """Where the values of `sizes` will be among a binding's `numbers`."""
        return np.array([self._sizes.setdefault(n, len(self._sizes)) for n in sizes], np.intp)

    def place(self, value: Value, offset: int = 0) -> tuple[int, int]:
        """A slot, and the bytes from its start. Slot 0 starts at the address 0."""
        start = (value.offset + offset) * value.dtype.itemsize
        if value.base in self._held:
            return 0, address_of(self._held[value.base]) + start
        return self._slot[value.base], start

    def view(self, value: Value) -> Exposed:
        slot, start = self.place(value)
        held = self._held.get(value.base)
        where = self.positions([value.offset if held is not None else start, *value.shape])
        return Exposed(held, slot, where.tolist(), value.dtype, value.base in self._outside)

    def close(self) -> None:
        """No more is added. The values are let go, and with them the original weights."""
        self.evaluate = evaluator(self._sizes)
        del self._held, self._slot, self._outside

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        """Where each slot starts in the block, and then where the last one ends."""
        # The spare line keeps arrays of a round size from competing for the same cache sets.
        lines = np.maximum.reduceat(numbers[self._members], self._firsts) // ALIGNMENT + 2
        return np.concatenate([[0], lines.cumsum() * ALIGNMENT])


def direct_outputs(steps: Sequence[Step]) -> list[Value]:
    """Those that kernels had best write straight into new arrays."""
    stored = [step.inputs[0] for step in steps if isinstance(step.action, Store)]
    others = (step for step in steps if not isinstance(step.action, Native | Store | View))
    touched = [x.base for step in others for x in (*step.inputs, *step.outputs)]
    uses = collections.Counter([*touched, *(y.base for y in stored)])
    return [
        y.base
        for y in stored
        if uses[y.base] == 1
        and y.size == y.base.size
        and y.base.step in steps
        and typical(y.size) >= _LARGE_OUTPUT
    ]


class Binding:
    """The memory of one session, for one value of each unknown."""

    def __init__(
        self,
        tables: Tables,
        values: Sequence[int],
        block_of: Callable[[int], np.ndarray],
        threads: int | None,
    ) -> None:
        self.values, self.threads = np.array([*values, 0], np.int64), threads
        self.sizes = tables.evaluate(values)
        self.numbers = np.array(self.sizes, np.int64)
        self.starts = tables.starts(self.numbers)
        self.block = block_of(int(self.starts[-1]))
        self.addresses = self.starts + address_of(self.block)
        self.addresses[0], self.addresses[-1] = 0, address_of(self.values)
        self.tables: list[tuple[np.ndarray, np.ndarray]] = []
        """The addresses of operands, each table with the slots that they lie in."""

    def move(self, slot: int, array: np.ndarray) -> None:
        """From now on the slot lies in `array`."""
        distance = address_of(array) - self.addresses[slot]
        for table, slots in self.tables:
            table[..., slots == slot] += distance
        self.addresses[slot] += distance


class Exposed(NamedTuple):
    """A value as an array."""

    held: np.ndarray | None
    slot: int
    where: list[int]
    dtype: np.dtype
    is_direct: bool

    def bound(self, binding: Binding) -> np.ndarray:
        """For a direct output, a new array at each call."""
        start, *shape = [binding.sizes[position] for position in self.where]
        if self.is_direct:
            binding.move(self.slot, array := np.empty(shape, self.dtype))
            return array
        if self.held is not None:
            return np.ndarray(shape, self.dtype, self.held, start * self.dtype.itemsize)
        return np.ndarray(shape, self.dtype, binding.block, binding.starts[self.slot] + start)


class Launches:
    """Kernels that run one after another, so many `times`, their operands moving by `strides`."""

    def __init__(
        self,
        tables: Tables,
        uses: Sequence[tuple[Use, Step]],
        code: Mapping[Kernel, Any],
        times: int = 1,
        strides: Sequence[Sequence[int]] = (),
    ) -> None:
        kernels, firsts, offsets, moves = [], [], [], []
        slots: list[int] = []
        room: list[int] = []  # what each operand has to spare, before and after
        owners: list[int] = []
        for number, (use, step) in enumerate(uses):
            kernels.append(kernel := kernel_of(use, step))
            firsts.append(8 * len(slots))
            values, still = (*step.inputs, *step.outputs), [0] * len(use.operands)
            moving = strides[number] if strides else still
            operands = use.operands, use.offsets or still, moving, _extents(kernel)
            for operand, offset, stride, extent in zip(*operands, strict=True):
                slot, start = tables.place(value := values[operand], offset)
                slots.append(slot)
                offsets.append(start)
                moves.append(stride * value.dtype.itemsize)
                for each in {offset, offset + stride * (times - 1)}:
                    room += each, value.size - extent - each
                    owners += number, number
            slots.append(-1)  # the values of the unknowns
            offsets.append(0)
            moves.append(0)
        self._kernels, self._slots, self._owners = kernels, np.array(slots), np.array(owners)
        self._offsets, self._moves, self._room = map(tables.positions, (offsets, moves, room))
        self._counts = np.stack([tables.positions(_counts(kernel)) for kernel in kernels])
        self._rows = np.zeros((len(kernels), 4), np.int64)
        self._rows[:, 0], self._rows[:, 1] = [code[k].address for k in kernels], firsts
        self._times = tables.positions([times])[0] if strides else None

    def bound(self, binding: Binding) -> Work:
        numbers, rows = binding.numbers, self._rows.copy()
        rows[:, 2:] = numbers[self._counts]
        if (lacking := numbers[self._room] < 0).any():
            for number in self._owners[lacking & (rows[self._owners, 2] > 0)]:
                raise ValueError(f"{self._kernels[number]!r} would reach beyond an operand.")
        table = binding.addresses[self._slots] + numbers[self._offsets]
        if self._times is not None:
            turns = np.arange(numbers[self._times])[:, None]
            rows = np.tile(rows, (len(turns), 1, 1))
            rows[..., 1] += turns * table.nbytes
            table = table + turns * numbers[self._moves]
        binding.tables.append((table, self._slots))
        rows[..., 1] += address_of(table)
        return runner.program(rows, binding.threads)


@functools.lru_cache(maxsize=1024)  # layers repeat
@without_examples()
def _extents(kernel: Kernel) -> tuple[int, ...]:
    return kernel.extents


@functools.lru_cache(maxsize=1024)
@without_examples()
def _counts(kernel: Kernel) -> tuple[int, int]:
    return kernel.tasks, kernel.cost


class Foreign:
    """A step that is left to NumPy."""

    def __init__(self, tables: Tables, step: Step) -> None:
        self._work = step.action if isinstance(step.action, LibraryCall) else alone(step)
        self._is_open = holds_sizes(self._work)
        self.inputs, self.outputs = (
            [tables.view(value) for value in side] for side in (step.inputs, step.outputs)
        )

    def function(self, binding: Binding) -> Callable[..., list[np.ndarray]]:
        values = binding.values.tolist()
        work = (
            substituted(self._work, lambda n: value_of(n, values)) if self._is_open else self._work
        )
        if isinstance(work, Graph):
            return on_numpy.backend.graph(work)
        # Making a graph for these sizes would take longer than most calls do.
        types = [(tuple(binding.sizes[i] for i in y.where[1:]), y.dtype) for y in self.outputs]
        return on_numpy.calling(work, types)

    def bound(self, binding: Binding) -> Work:
        function = self.function(binding)
        inputs, outputs = ([x.bound(binding) for x in side] for side in (self.inputs, self.outputs))

        def run() -> None:
            with np.errstate(all="ignore"):
                for output, result in zip(outputs, function(*inputs), strict=True):
                    output[...] = result

        return run


def alone(step: Step) -> Graph:
    """One step as a graph, which knows nothing of the steps before it."""
    types = [value.type for value in step.inputs]
    return Graph(lambda *inputs: writer().emit_all(step.action, inputs, step.types), types)


def stretches(
    tables: Tables, steps: Sequence[Step], code: Mapping[Kernel, Any]
) -> list[Launches | Foreign]:
    """`steps`, with neighbouring kernels as one call."""
    found: list[Launches | Foreign] = []
    waiting: list[tuple[Use, Step]] = []

    def end_stretch() -> None:
        found.extend([Launches(tables, waiting, code)] if waiting else [])
        waiting.clear()

    for step in steps:
        uses = [(use, step) for use in uses_of(step)]
        if isinstance(loop := step.action, Repeat):
            waiting += uses[: loop.once]
            end_stretch()
            found.append(Launches(tables, uses[loop.once :], code, loop.times, loop.strides))
        elif uses:
            waiting += uses
        else:
            end_stretch()
            found.append(Foreign(tables, step))
    end_stretch()
    return found
