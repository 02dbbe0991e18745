"""A session: a program bound to memory of its own, and ready to run."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nevel.base import settings
from nevel.engine.actions import Delivery, Load, Native, Repeat, Store, Use, uses_of
from nevel.engine.array import Storage
from nevel.engine.array.blocks import address_of, allocate
from nevel.engine.backends import on_numpy
from nevel.engine.buffer import Buffer
from nevel.engine.graphs import as_list
from nevel.engine.indices import convert
from nevel.engine.memory import Workspace
from nevel.engine.native.compiler import Code
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.runner import Launch
from nevel.engine.native.runner import program as in_one_call
from nevel.engine.primitives import Constant, View
from nevel.engine.program import Program, kernel_of
from nevel.engine.values import Step, Value

Work = Callable[[], None]


class Session:
    """It belongs to one thread at a time. Print it to see its steps."""

    # Made on first use. Python 3.11's `cached_property` would hold a lock that all sessions share
    # while it compiles, and a child that is forked meanwhile would never get it.
    _forward: Pass | None = None
    _backward: Pass | None = None

    def __init__(self, program: Program, workspace: Workspace | None = None) -> None:
        """A `workspace` is for a program of one pass that lends nothing.

        Such a session keeps no arrays from one run to the next, so it costs little to cache.
        """
        self.program, arrays = program, program.layout.arrays(workspace)
        self._keeps = workspace is None
        self.buffers = {x: Buffer(x.size, x.dtype) for x in (*arrays, *program.outside)}
        for value, buffer in self.buffers.items():
            if isinstance(constant := value.step.action, Constant):
                buffer.point_at(constant.array((value.size,), value.dtype))
            elif value in arrays:
                buffer.point_at(arrays[value])

    @property
    def forward(self) -> Pass:
        if self._forward is None:
            self._forward = self._pass(backward=False)
        return self._forward

    @property
    def backward(self) -> Pass:
        if self._backward is None:
            self._backward = self._pass(backward=True)
        return self._backward

    def _pass(self, backward: bool) -> Pass:
        return Pass(self.program, self.buffers, backward, self._keeps)

    def __str__(self) -> str:
        return str(self.program)


class Sessions(threading.local):
    """A session for each thread, of a program that serves many graphs and holds on to none."""

    def __init__(self, program: Program, workspace: Workspace | None = None) -> None:
        self._session = Session(program, workspace)

    def run(self, storages: Sequence[Storage]) -> None:
        forward = self._session.forward
        try:
            forward.run(storages)
        finally:
            forward.release()


class Pass:
    """The forward or the backward steps of a session."""

    def __init__(
        self, program: Program, buffers: dict[Value, Buffer], backward: bool, keeps: bool
    ) -> None:
        """If it `keeps` its memory to itself, a run may use what the last one has left there."""
        steps = [step for step in program.steps if step.backward == backward]
        self._alive = program, buffers  # generated code has only their addresses
        self._keeps = keeps
        self._loads: list[tuple[int, Buffer, bool]] = []
        self._outputs: list[tuple[int, Buffer, bool]] = []
        self._copies: list[tuple[int, Buffer, bool]] = []
        self._loans: list[tuple[int, np.ndarray]] = []
        self._work: list[tuple[Step, Sequence[Work | Launch]]] = []
        for step in steps:
            action = step.action
            if isinstance(action, Load):
                self._loads.append((action.slot, buffers[step.output], step.steady))
            elif isinstance(action, Store) and action.lends:
                array = buffers[step.inputs[0].base].array.reshape(step.inputs[0].shape)
                self._loans.append((action.slot, array.transpose(action.axes or range(array.ndim))))
            elif isinstance(action, Store):
                entry = action.slot, buffers[step.inputs[0].base], action.delivery is Delivery.ADD
                (self._outputs if step in program.in_place else self._copies).append(entry)
            elif work := _work(step, buffers, program):
                self._work.append((step, work))
        self._completed = _completed(steps, [step for step, _ in self._work])
        self._versions: list[int | None] = [None] * len(self._loads)
        self._spares: dict[Buffer, np.ndarray] = {}
        self._sequences: dict[tuple[tuple[int, ...] | None, bool], list[Work | int]] = {}
        self._whole = False
        """Whether the last run ended, so that the results of all steady steps are there."""
        self.observer: Callable[[Step, Work], None] | None = None
        """If set, it is handed each step in turn, and must run it."""

    def run(
        self, storages: Sequence[Storage], listener: Callable[[Storage], object] | None = None
    ) -> None:
        """A `listener` gets each storage that the pass adds to, as soon as it is done with it."""
        whole, self._whole = self._whole, False  # first, because `_load` tells of a change once
        for slot, _, _ in (*self._outputs, *self._copies) if settings.cpu_stands_in else ():
            storages[slot].leave_views()
        changed = self._load(storages)
        copies, were_zero = self._copies, []
        try:
            for entry in self._outputs:
                slot, buffer, adds = entry
                # A sum must keep what is there, and an anchored result may overlap an input.
                indirect = not storages[slot].zeroing if adds else storages[slot].anchored
                if indirect:
                    buffer.point_at(self._spare(buffer))
                    copies = [*copies, entry]
                else:
                    if adds:
                        were_zero.append(slot)
                    buffer.point_at(storages[slot].overwrite(buffer.dtype))
            for work in self._sequence(changed if whole else None, listener is not None):
                if not isinstance(work, int):
                    work()
                elif listener is not None:
                    _deliver(storages, [entry for entry in copies if entry[0] == work])
                    copies = [entry for entry in copies if entry[0] != work]
                    listener(storages[work])
        except BaseException:
            for slot in were_zero:  # or the memory would show the sums of an earlier pass
                storages[slot].fill(0, zeroing=True)
            raise
        self._whole = self._keeps

        if copies:
            _deliver(storages, copies)
        for slot, array in self._loans:
            storages[slot].borrow(array)

    def release(self) -> None:
        """Stop keeping the caller's arrays alive, but for the parameters."""
        for number, (_, buffer, steady) in enumerate(self._loads):
            if not steady:
                buffer.release()
                self._versions[number] = None
        for _, buffer, _ in self._outputs:
            buffer.release()
        if not self._keeps:
            self._spares.clear()

    def _load(self, storages: Sequence[Storage]) -> tuple[int, ...]:
        """Point at the inputs, and return the slots of the steady ones that may have changed."""
        changed, versions = [], self._versions
        for number, (slot, buffer, steady) in enumerate(self._loads):
            storage = storages[slot]
            if storage.version != versions[number]:
                versions[number] = None
                array = storage.read()
                if array is not buffer.array and array.dtype != buffer.dtype:
                    array, given = self._spare(buffer), array
                    array[...] = convert(given, buffer.dtype)
                buffer.point_at(array)
                versions[number] = None if storage.leased else storage.version
                if steady:
                    changed.append(slot)
        return tuple(changed)

    def _spare(self, buffer: Buffer) -> np.ndarray:
        if buffer not in self._spares:
            self._spares[buffer] = allocate(buffer.size, buffer.dtype)
        return self._spares[buffer]

    def _sequence(self, changed: tuple[int, ...] | None, marked: bool) -> list[Work | int]:
        """The work to do when these inputs have changed; all of it for None.

        If `marked`, the slot of each sum stands where that sum is complete.
        """
        if self.observer is not None:
            observe, due = self.observer, self._due(changed)
            return [functools.partial(observe, step, *_joined(work)) for step, work in due]
        if (sequence := self._sequences.get((changed, marked))) is None:
            if len(self._sequences) >= 16:
                self._sequences.clear()
            marks = self._completed if marked else {}
            items: list[Work | Launch | int] = []
            for step, work in self._due(changed):
                items += *work, *marks.get(step, ())
            sequence = self._sequences[changed, marked] = _joined(items)
        return sequence

    def _due(self, changed: tuple[int, ...] | None) -> list[tuple[Step, Sequence[Work | Launch]]]:
        return [
            (step, work)
            for step, work in self._work
            if not step.steady or changed is None or not set(changed).isdisjoint(step.sources or ())
        ]


def _completed(steps: Sequence[Step], working: Sequence[Step]) -> dict[Step, list[int]]:
    """The slots of the sums that each of the `working` steps is the last to make or read."""
    last = {value.base: step for step in working for value in (*step.inputs, *step.outputs)}
    completed: dict[Step, list[int]] = {}
    for step in steps:
        match step.action:
            case Store(slot, Delivery.ADD) if step.inputs[0].base in last:
                completed.setdefault(last[step.inputs[0].base], []).append(slot)
    return completed


def _deliver(storages: Sequence[Storage], copies: Sequence[tuple[int, Buffer, bool]]) -> None:
    for slot, buffer, adds in copies:
        dtype = storages[slot].dtype_for(buffer.dtype)
        if adds and not storages[slot].zeroing:
            total = storages[slot].modify(dtype)
            with np.errstate(all="ignore"):
                total += buffer.array
        else:
            storages[slot].overwrite(dtype)[...] = buffer.array


def _joined(work: Sequence[Work | Launch | int]) -> list[Any]:
    """The same work, with neighbouring launches as one call."""
    sequence: list[Any] = []
    for native, group in itertools.groupby(work, lambda each: isinstance(each, Launch)):
        neighbours: list[Any] = list(group)
        sequence += [in_one_call(neighbours)] if native else neighbours
    return sequence


def run_once(step: Step, arrays: Sequence[np.ndarray], code: Mapping[Kernel, Code]) -> None:
    """Run a native step on flat arrays: its inputs, then its outputs."""
    values = [Value(*value.type, step) for value in (*step.inputs, *step.outputs)]
    buffers = {value: Buffer(value.size, value.dtype) for value in values}
    for buffer, array in zip(buffers.values(), arrays, strict=True):
        buffer.point_at(array)
    in_one_call(_launches(step, values, buffers, code))()


def _launches(
    step: Step, values: Sequence[Value], buffers: dict[Value, Buffer], code: Mapping[Kernel, Code]
) -> list[Launch]:
    """Bind a step's kernels to its inputs and outputs, which must cover all that they may touch."""

    def turns(use: Use, times: int = 1, strides: Sequence[int] = ()) -> list[Launch]:
        """A launch for each turn of a loop. Their addresses are rows of one table."""
        kernel, still = kernel_of(use, step), [0] * len(use.operands)
        table = np.zeros((times, len(still)), np.int64)
        operands = use.operands, use.offsets or still, strides or still, kernel.extents
        for position, (operand, offset, stride, extent) in enumerate(zip(*operands, strict=True)):
            value = values[operand]
            for each in offset, offset + stride * (times - 1):
                _check_extent(kernel, position, value, each, extent)
            start, stride = (value.dtype.itemsize * n for n in (value.offset + offset, stride))
            if times == 1:
                buffers[value.base].enter(table[0], position, start)
            else:
                buffers[value.base].enter(table.T, position, start + stride * np.arange(times))
        address, tasks, cost = code[kernel].address, kernel.tasks, kernel.cost
        rows = range(first := address_of(table), first + table.nbytes, table[0].nbytes)
        return [Launch(address, row, tasks, cost) for row in rows]

    loop, uses = step.action, uses_of(step)
    if not isinstance(loop, Repeat):
        return [launch for use in uses for launch in turns(use)]
    first = [launch for use in uses[: loop.once] for launch in turns(use)]
    each = map(turns, uses[loop.once :], itertools.repeat(loop.times), loop.strides)
    return [*first, *itertools.chain.from_iterable(zip(*each, strict=True))]


def _work(step: Step, buffers: dict[Value, Buffer], program: Program) -> Sequence[Work | Launch]:
    if isinstance(step.action, Native):
        return _launches(step, (*step.inputs, *step.outputs), buffers, program.code())
    if isinstance(step.action, View | Constant):
        return []
    if program.on_torch:
        from nevel.engine.backends import on_torch

        function = on_torch.for_arrays(step)
    else:
        function = on_numpy.backend.step(step)
    inputs, outputs = ([(buffers[x.base], x) for x in side] for side in (step.inputs, step.outputs))

    def run() -> None:
        with np.errstate(all="ignore"):
            results = as_list(function(*[buffer.view(value) for buffer, value in inputs]))
        for (buffer, value), result in zip(outputs, results, strict=True):
            buffer.view(value)[...] = result

    return [run]


def _check_extent(kernel: Kernel, position: int, value: Value, offset: int, extent: int) -> None:
    if not 0 <= offset <= value.size - extent:
        raise ValueError(f"Operand {position} of {kernel!r} needs {extent} values from {offset}.")
