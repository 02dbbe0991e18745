"""A graph as a chain of stages. Each is compiled once, for all the sizes that it can serve.

What a stage learns from the data, the next one takes as given. Integers become further open sizes.
Booleans, floats, types and ranks choose among several next stages.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nevel.base.locks import ProcessLock
from nevel.convert.onnx.importing.deferral import OnHost, Pattern, Tensor, pattern_of
from nevel.convert.onnx.importing.nodes import Graph, Node
from nevel.convert.onnx.importing.purpose import carrier, loading
from nevel.convert.onnx.importing.source import Source
from nevel.convert.onnx.importing.values import MOST_SIZES, Step, Value, constant
from nevel.engine.compiled import Runtime
from nevel.engine.primitives import Shape
from nevel.engine.sizes import tracing, unknown, unknowns_of, value_of
from nevel.engine.traces import MOST_TRACES, Traces
from nevel.serving.onnx.jobs import Jobs
from nevel.serving.onnx.lowering import Computation, identity
from nevel.serving.onnx.stager import Cut, Values, cut


@dataclasses.dataclass(frozen=True)
class Shared:
    """What a chain shares with the others of its model."""

    source: Source
    runtime: Runtime
    hosting: Callable[[Shared, Node, Values], OnHost]
    batches: Collection[str] = ()
    """The names of the open sizes that are expected to be small."""
    depth: int = 0
    """How many chains lie around the one at hand."""


class Chain:
    def __init__(
        self, shared: Shared, graph: Graph, inputs: Sequence[str], constants: Mapping[str, Value]
    ) -> None:
        given = _Given({**constants, **graph.weights}, [], [[name] for name in inputs], [])
        self._start = _Rest(shared, graph.nodes, graph.outputs, given, ())

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        """The graph's outputs, in memory of their own."""
        rest, progress, sizes = self._start, _Progress([], list(tensors), []), list[int]()
        while True:
            stage = rest.stage_for(progress, sizes)
            results = stage.computation(progress.carried + [x.array for x in progress.new], sizes)
            if stage.rest is None:
                return stage.outputs(results)
            rest, progress = stage.rest, stage.progress(results)
            sizes = [sizes[number] for number in stage.unknowns]


class _Progress(NamedTuple):
    """What a run has at hand between two stages."""

    carried: list[np.ndarray]
    """Arrays whose shapes the stage before knew."""
    new: list[Tensor]
    """Inputs, or what the host has made."""
    read: list[np.ndarray]
    """Arrays whose numbers are wanted."""


class _Slot(NamedTuple):
    names: list[str]
    shape: Shape
    dtype: np.dtype


class _Given(NamedTuple):
    """What is known beforehand of each `_Progress` that arrives at one place."""

    constants: Mapping[str, Value]
    carried: list[_Slot]
    new: list[list[str]]
    read: list[_Slot]

    def unknowns(self) -> list[int]:
        sizes = [size for slot in self.carried for size in slot.shape]
        sizes += [size for x in self.constants.values() for size in _sizes_in(x)]
        return sorted(set[int]().union(*map(unknowns_of, sizes)))

    def respelled(self, sizes: Sequence[int] | Mapping[int, int]) -> _Given:
        """With one of `sizes` in the place of each unknown."""
        constants = dict(self.constants)
        for name, x in self.constants.items():
            if numbers := [value_of(size, sizes) for size in _sizes_in(x)]:
                constants[name] = constant(np.array(numbers, object).reshape(x.shape), x.dtype)
        carried = [
            slot._replace(shape=tuple(value_of(size, sizes) for size in slot.shape))
            for slot in self.carried
        ]
        return self._replace(constants=constants, carried=carried)


def _sizes_in(x: Value) -> list[int]:
    return np.ravel(x.array).tolist() if x.array is not None and x.holds_sizes else []


class _Case(NamedTuple):
    """What one `_Progress` adds to that, other than open sizes."""

    new: tuple[tuple[np.dtype, Pattern], ...]
    read: tuple[tuple[Shape, bytes | None], ...]
    """There are no bytes if the numbers are open sizes."""


class _Rest:
    """The nodes that are still to run, and the stages that have been made of them."""

    def __init__(
        self,
        shared: Shared,
        nodes: Sequence[Node],
        outputs: Sequence[str],
        given: _Given,
        batches: Collection[int],
    ) -> None:
        self.shared, self.outputs = shared, outputs
        self._nodes, self._given, self._batches = nodes, given, batches
        self._traces: dict[_Case, Traces[_Stage]] = {}
        self._lock = ProcessLock()

    def stage_for(self, progress: _Progress, sizes: list[int]) -> _Stage:
        """It adds the values of the further unknowns to `sizes`."""
        first, numbers = len(sizes), dict[str | None, int]()
        for array, pattern in progress.new:
            for size, mark in zip(array.shape, pattern, strict=True):
                if mark is None or (isinstance(mark, str) and mark not in numbers):
                    numbers[mark] = len(sizes)
                    sizes.append(size)
        read = zip(progress.read, self._given.read, strict=True)
        case = _Case(
            tuple([(x.array.dtype, x.pattern) for x in progress.new]),
            tuple([(x.shape, _learnt(x, slot.dtype, sizes)) for x, slot in read]),
        )
        if (traces := self._traces.get(case)) is None:
            batches = {*self._batches, *(numbers[n] for n in self.shared.batches if n in numbers)}
            traces = Traces(functools.partial(self._traced, case, first, batches), batches)
            with self._lock.held():
                traces = self._traces.setdefault(case, traces)
                if len(self._traces) > MOST_TRACES:
                    del self._traces[next(iter(self._traces))]
        return traces.serving(sizes)

    def _traced(
        self, case: _Case, first: int, batches: Collection[int], sizes: list[int]
    ) -> _Stage:
        """The unknowns from `first` on are new, in the order in which `stage_for` has met them."""
        given, shared = self._given.respelled(sizes), self.shared
        fresh, named = iter(sizes[first:]), dict[str, int]()
        slots = list(given.carried)
        for names, (dtype, pattern) in zip(given.new, case.new, strict=True):
            slots.append(_Slot(names, tuple(_size(mark, named, fresh) for mark in pattern), dtype))
        fed = Step("", [], {}, [slot.shape for slot in slots])
        values = dict(given.constants)
        for index, (names, shape, dtype) in enumerate(slots):
            values |= dict.fromkeys(names, Value(shape, dtype, fed, index))
        for (names, _, dtype), (shape, data) in zip(given.read, case.read, strict=True):
            values |= dict.fromkeys(names, _taught(shape, dtype, data, fresh))
        with loading(), shared.source.reading():
            hosting = functools.partial(shared.hosting, shared)
            found = cut(shared.source.name, self._nodes, self.outputs, values, hosting)
            return _Stage(self, found, fed, batches)


def _learnt(array: np.ndarray, dtype: np.dtype, sizes: list[int]) -> bytes | None:
    """The numbers in `array`, or None if they have gone into `sizes`."""
    if dtype.kind in "iu" and array.size <= MOST_SIZES:
        sizes.extend(array.ravel().tolist())
        return None
    return array.astype(carrier(dtype), copy=False).tobytes()


def _taught(shape: Shape, dtype: np.dtype, data: bytes | None, fresh: Iterator[int]) -> Value:
    if data is not None:
        return constant(np.frombuffer(data, carrier(dtype)).reshape(shape), dtype)
    numbers = [next(fresh) for _ in np.ndindex(shape)]
    return constant(np.array(numbers, object).reshape(shape), dtype)


def _size(mark: int | str | None, named: dict[str, int], fresh: Iterator[int]) -> int:
    if isinstance(mark, str):
        return named[mark] if mark in named else named.setdefault(mark, next(fresh))
    return next(fresh) if mark is None else mark


class _Stage:
    def __init__(self, before: _Rest, found: Cut, fed: Step, batches: Collection[int]) -> None:
        self.rest: _Rest | None = None
        if found.later or found.hosted:
            results = self._hand_on(before, found, batches)
        else:
            results = list(filter(None, map(found.values.get, before.outputs)))
            self._forms = [(y.dtype, pattern_of(y.shape)) for y in results]
        assert tracing.assumptions
        if not tracing.assumptions.pinned:  # otherwise it is about to be traced again
            shared = before.shared
            self.computation = Computation(results, fed, shared.runtime)

    def outputs(self, results: list[np.ndarray]) -> list[Tensor]:
        described = zip(results, self._forms, self.computation.is_fresh, strict=True)
        return [
            Tensor(y.astype(dtype, "C", copy=not is_fresh), pattern)
            for y, (dtype, pattern), is_fresh in described
        ]

    def progress(self, results: list[np.ndarray]) -> _Progress:
        return _Progress(results[self._carried], self._jobs(results), results[self._read])

    def _hand_on(self, before: _Rest, found: Cut, batches: Collection[int]) -> list[Value]:
        """Prepare what follows this stage, and tell what it must compute for that."""
        values = {name: x for name in found.needed if (x := found.values[name])}
        slots: dict[Hashable, _Slot] = {}
        for name, x in values.items():
            if x.step:
                slots.setdefault(identity(x), _Slot([], x.shape, x.dtype)).names.append(name)
        carried = [slot for slot in slots.values() if found.wanted.isdisjoint(slot.names)]
        read = [slot for slot in slots.values() if not found.wanted.isdisjoint(slot.names)]
        results = [values[slot.names[0]] for slot in (*carried, *read)]
        self._carried, self._read = slice(len(carried)), slice(len(carried), len(results))
        self._jobs = Jobs(before.shared.source.name, found.hosted, results)
        constants = {name: x for name, x in values.items() if not x.step}
        given = _Given(constants, carried, self._jobs.names, read)
        # Those still in use are numbered afresh, so that stages that are alike share kernels.
        self.unknowns = given.unknowns()
        renamed = {old: unknown(new, old in batches) for new, old in enumerate(self.unknowns)}
        batches = [new for new, old in enumerate(self.unknowns) if old in batches]
        given = given.respelled(renamed)
        self.rest = _Rest(before.shared, found.later, before.outputs, given, batches)
        return results
