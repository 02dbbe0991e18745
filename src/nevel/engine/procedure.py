"""One pass over storages, compiled once for all values of its open sizes.

It reads the storages where they lie, and gives each result new memory. Nothing else outlasts a run,
so one procedure serves any number of graphs, and every turn of a loop.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nevel.engine import primitives as p
from nevel.engine import rules
from nevel.engine.actions import Load, Store, uses_of
from nevel.engine.array.blocks import Block, allocate
from nevel.engine.array.storage import Storage
from nevel.engine.backends.evaluation import plain
from nevel.engine.binding import Binding, Exposed, Foreign, Launches, Tables, stretches
from nevel.engine.graphs import rewrite
from nevel.engine.indices import convert
from nevel.engine.memory import workspace
from nevel.engine.native import helpers
from nevel.engine.native import target as targets
from nevel.engine.program import foreign_steps, kernel_of
from nevel.engine.sizes import evaluator
from nevel.engine.values import Step, Value
from nevel.engine.weights import constant_steps

Axes = tuple[int, ...]

Work = Callable[[list[Any], np.ndarray], None]
"""Takes a run's arrays and their addresses: nothing, the loads, the results and the workspace."""


class Operand(NamedTuple):
    """A value in the caller's storage `slot`."""

    slot: int
    shape: p.Shape
    dtype: np.dtype
    axes: Axes | None
    """If given, the storage's content is the value transposed in this way."""
    size: int

    def resized(self, sizes: Iterator[int]) -> Operand:
        shape = tuple(itertools.islice(sizes, len(self.shape)))
        return Operand(self.slot, shape, self.dtype, self.axes, math.prod(shape))


class Procedure:
    """It belongs to one thread."""

    def __init__(self, steps: Sequence[Step], orders: Mapping[int, Axes]) -> None:
        """`orders` has the `axes` of those loads that expect a transposed array, by slot."""
        target, is_native = targets.host(), targets.is_supported()
        for each in rules.NATIVE if is_native else [plain]:
            steps = rewrite(steps, each, target)
        self.foreign_steps = list(foreign_steps(steps, is_native))
        kernels = (kernel_of(use, step) for step in steps for use in uses_of(step))
        self._code = helpers.load_all(kernels, target)

        loads = [(s.action, s.output) for s in steps if isinstance(s.action, Load)]
        self.loads = [_operand(load.slot, x, orders.get(load.slot)) for load, x in loads]
        self.parameters = [load.slot for load, _ in loads if load.steady]
        self.versions: list[int] | None = None
        """Those of the `parameters` when what follows from them alone was last computed."""

        steady = _steady_steps(steps)
        varying = [step for step in steps if step not in steady]
        stores = [(s.action, s.inputs[0]) for s in steps if isinstance(s.action, Store)]
        direct = _direct(stores, steady)
        copied = [each for each in stores if each not in direct]
        self.results = [_operand(store.slot, y, store.axes) for store, y in (*direct, *copied)]

        self.sizes = evaluator(n for x in (*self.loads, *self.results) for n in x.shape)

        outside = [*(x for _, x in loads), *(y.base for _, y in direct)]
        phase = functools.partial(_Phase, _held(steps, steady), outside, self._code)
        self.preparation = phase([step for step in steps if step in steady], [])
        self.main = phase(varying, [y for _, y in copied])


def _operand(slot: int, value: Value, axes: Axes | None) -> Operand:
    return Operand(slot, value.shape, value.dtype, axes, value.size)


def _steady_steps(steps: Sequence[Step]) -> set[Step]:
    """Those that run only when a parameter has changed. A mere fill is not worth its memory."""
    constant = constant_steps(steps)
    found: set[Step] = set()
    for step in reversed(steps):
        if step in found or (step in constant and (step.sources or not step.inputs)):
            found.update([step], [value.step for value in step.inputs])
    return found


def _direct(stores: Sequence[tuple[Store, Value]], steady: set[Step]) -> list[tuple[Store, Value]]:
    """The stores whose value can be computed straight into its new memory."""
    found: dict[Value, tuple[Store, Value]] = {}
    for store, value in stores:
        source = value.base.step
        is_computed = not (source in steady or isinstance(source.action, Load))
        if is_computed and value.size == value.base.size:
            found.setdefault(value.base, (store, value))
    return list(found.values())


def _held(steps: Sequence[Step], steady: set[Step]) -> dict[Value, np.ndarray]:
    """Arrays for the constants, and for the steady values that last, such as packed weights."""
    held = {}
    for step in steps:
        if isinstance(step.action, p.Constant):
            held[step.output] = step.action.array((step.output.size,), step.output.dtype)
        for value in () if step in steady else (each.base for each in step.inputs):
            is_derived = value.step in steady and not isinstance(value.step.action, Load)
            if is_derived and value not in held:
                held[value] = allocate(value.size, value.dtype)
    return held


class _Phase:
    """Steps that run together, and values that are then copied out."""

    def __init__(
        self,
        held: Mapping[Value, np.ndarray],
        outside: Sequence[Value],
        code: Mapping[Any, Any],
        steps: Sequence[Step],
        copied: Sequence[Value],
    ) -> None:
        self._tables, self._outside = Tables(steps, held, outside), len(outside)
        idle = Load | Store | p.View | p.Constant
        working = [step for step in steps if not isinstance(step.action, idle)]
        self._parts = stretches(self._tables, working, code)
        self._copied = [self._tables.view(value) for value in copied]
        self._tables.close()

    def bound(self, values: Sequence[int]) -> tuple[list[Work], int]:
        """Its work, and the bytes of workspace that this needs."""
        binding = _Movable(self._tables, values, self._outside)
        work = [
            binding.launching(part) if isinstance(part, Launches) else binding.evaluating(part)
            for part in self._parts
        ]
        work += [binding.copying(view, number) for number, view in enumerate(self._copied)]
        return work, int(binding.starts[-1])


class _Movable(Binding):
    """A binding whose addresses count from the start of an array, which is another at each run."""

    def __init__(self, tables: Tables, values: Sequence[int], outside: int) -> None:
        super().__init__(tables, values, lambda size: np.empty(0, np.uint8), None)
        self.addresses[1:-1] = self.starts[1:-1]
        self.addresses[1 : 1 + outside] = 0
        self._outside = outside

    def _array_of(self, slot: Any) -> Any:
        """A slot's position among the arrays of a run. What has a fixed address is in the first."""
        return np.where(slot > self._outside, -1, np.maximum(slot, 0))

    def launching(self, launches: Launches) -> Work:
        launch, (table, slots) = launches.bound(self), self.tables[-1]
        offsets, positions = table.copy(), self._array_of(slots)

        def run(arrays: list[Any], addresses: np.ndarray, alive: object = self) -> None:
            np.add(offsets, addresses[positions], table)
            launch()

        return run

    def evaluating(self, step: Foreign) -> Work:
        function = step.function(self)
        inputs, outputs = (list(map(self._finder, side)) for side in (step.inputs, step.outputs))

        def run(arrays: list[Any], addresses: np.ndarray) -> None:
            with np.errstate(all="ignore"):
                results = function(*[find(arrays) for find in inputs])
            for find, result in zip(outputs, results, strict=True):
                find(arrays)[...] = result

        return run

    def copying(self, view: Exposed, number: int) -> Work:
        find, position = self._finder(view), 1 + self._outside + number

        def run(arrays: list[Any], addresses: np.ndarray) -> None:
            arrays[position][...] = find(arrays).reshape(-1)

        return run

    def _finder(self, view: Exposed) -> Callable[[list[Any]], np.ndarray]:
        if view.held is not None:
            array = view.bound(self)
            return lambda arrays: array
        start, *shape = [self.sizes[position] for position in view.where]
        position, start = int(self._array_of(view.slot)), start + int(self.addresses[view.slot])
        return lambda arrays: np.ndarray(shape, view.dtype, arrays[position], start)


class Run:
    """A procedure, for one value of each unknown."""

    def __init__(self, procedure: Procedure, values: Sequence[int]) -> None:
        self._procedure = procedure
        sizes = iter(procedure.sizes(values))
        self._loads = [each.resized(sizes) for each in procedure.loads]
        self._results = [each.resized(sizes) for each in procedure.results]
        self._prepare, first = procedure.preparation.bound(values)
        self._work, second = procedure.main.bound(values)
        self._room = max(first, second)

    def compute(self, storages: Sequence[Any]) -> list[Block]:
        """The results, for `deliver`. No storage changes, whatever happens."""
        arrays: list[Any] = [None]
        addresses = [0]
        for load in self._loads:
            slot, _, dtype, axes, size = load
            if (storage := storages[slot]).size != size:
                raise ValueError(f"A plan expected {size} values, and not {storage.size}.")
            if axes is not None or (block := storage.block_of(dtype)) is None:
                block = Block(_fetched(storage, load), None, "cpu")
            arrays.append(block.host)
            addresses.append(block.known_address or block.address)
        results = []
        for slot, _, dtype, axes, size in self._results:
            if (storage := storages[slot]).size != size:
                raise ValueError(f"A plan gives {size} values, and not {storage.size}.")
            # A parameter's gradient stays where it is, and so in the processor's cache.
            idle = storage.idle_block(dtype) if storage.zeroing and axes is None else None
            results.append(block := idle or Block.fresh(size, dtype))
            arrays.append(block.host)
            addresses.append(block.known_address or block.address)
        arrays.append(workspace.take(self._room))
        addresses.append(workspace.address)
        table = np.array(addresses, np.int64)
        if self._prepare:
            self._catch_up(storages, arrays, table)
        for work in self._work:
            work(arrays, table)
        return results

    def _catch_up(self, storages: Sequence[Storage], arrays: list[Any], table: np.ndarray) -> None:
        procedure = self._procedure
        parameters = [storages[slot] for slot in procedure.parameters]
        if (versions := [each.version for each in parameters]) != procedure.versions:
            procedure.versions = None
            for work in self._prepare:
                work(arrays, table)
            if not any(each.leased for each in parameters):
                procedure.versions = versions

    def deliver(self, results: Sequence[Block], storages: Sequence[Any]) -> None:
        """Doing this twice does no harm."""
        for number, (slot, shape, _, axes, _) in enumerate(self._results):
            if axes is None:
                storages[slot].take(results[number])
            else:
                host: Any = results[number].host
                storages[slot].borrow(host.reshape(shape).transpose(axes))


def _fetched(storage: Storage, load: Operand) -> np.ndarray:
    """The content as `load` expects it. That takes no copy if another procedure has left it so."""
    if load.axes is None:
        array = storage.read()
    else:
        shape = tuple([load.shape[axis] for axis in load.axes])
        if (array := storage.borrowed) is None or array.shape != shape:  # type: ignore[assignment]
            array = storage.read().reshape(shape)
        array = array.transpose(list(map(load.axes.index, range(len(shape)))))
    if array.dtype != load.dtype:
        array = convert(array, load.dtype)
    return np.ascontiguousarray(array).reshape(-1)
